doe_run <- function(run, out = NULL, data_dir = NULL, set = NULL, workers = NULL, replace = FALSE) {
  if (inherits(run, "doe_run") && is.null(out)) return(run)
  if (!is.character(run) || length(run) != 1 || is.na(run)) {
    refuse("`run` must be the path of a run folder or an archive, or what doe_run() gave.")
  }
  if (!is.null(out)) {
    inform(paste0("Running ", run, " in ", out, ". If it is interrupted, the same call resumes it."))
    options <- list(
      out = path.expand(out), data = if (!is.null(data_dir)) path.expand(data_dir),
      set = set, workers = workers, replace = replace
    )
    inform(call_doe("run", path.expand(run), options))
    return(invisible(doe_run(out)))
  }
  if (length(c(data_dir, set, workers)) || replace) refuse("To run a job, give its folder as `out`.")
  if (!grepl("://", run, fixed = TRUE)) {
    if (!holds_a_run(run)) {
      refuse(
        run, " is neither a run folder nor an archive. To compute scores, name a job and a folder, ",
        "as in doe_run(\"latest\", out = \"runs/latest\")."
      )
    }
    run <- normalizePath(run)
  }
  structure(list(location = run), class = "doe_run")
}

# Only a first look: the command checks each file when it reads it.
holds_a_run <- function(path) {
  if (dir.exists(path)) return(file.exists(file.path(path, "run.json")))
  inside <- tryCatch(utils::unzip(path, list = TRUE)$Name, error = function(e) character())
  "run.json" %in% basename(inside)
}

print.doe_run <- function(x, ...) {
  cat("DOE scores in ", sub("://[^/]*@", "://", x$location), "\n", sep = "")
  invisible(x)
}
