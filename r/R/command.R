# Finding and calling `doe`, which does all the matching and scoring.

# R evaluates this while it installs the package, in the folder r/ of the clone.
clone <- dirname(getwd())

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x

listed <- function(names) paste(names, collapse = ", ")

refuse <- function(..., class = "doe_input_error") {
  stop(errorCondition(paste0(...), class = c(class, "doe_error")))
}

inform <- function(lines) {
  said <- simpleMessage(paste0(lines, "\n", collapse = ""))
  class(said) <- c("doe_message", class(said))
  if (length(lines)) message(said)
}

warn <- function(texts) {
  for (text in texts) warning(warningCondition(text, class = "doe_warning"))
}

# In the C locale, as under many schedulers, R does not know that its text is UTF-8.
as_utf8 <- function(text) {
  unmarked <- Encoding(text) == "unknown" & validUTF8(text)
  if (any(unmarked)) Encoding(text[unmarked]) <- "UTF-8"
  iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte")
}

# Nor can it pass such text to a command. This lasts until the caller returns.
local_utf8 <- function(caller = parent.frame()) {
  if (!(before <- Sys.getlocale("LC_CTYPE")) %in% c("C", "POSIX")) return(invisible())
  suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
  do.call(on.exit, list(call("Sys.setlocale", "LC_CTYPE", before), add = TRUE), envir = caller)
}

read_lines <- function(path) readLines(path, warn = FALSE, encoding = "UTF-8")

find_doe <- function() {
  named <- setdiff(c(getOption("doedask.doe"), Sys.getenv("DOE_COMMAND")), "")
  places <- c(Sys.which("doe"), named, file.path(clone, ".venv", c("bin/doe", "Scripts/doe.exe")))
  found <- path.expand(places[utils::file_test("-f", places)])
  if (!length(found)) {
    refuse(
      "The command doe is not on the PATH", paste(sprintf(", nor at %s", named), collapse = ""),
      ". In the clone of doe-dask, run\n  python3 -m venv .venv && .venv/bin/pip install .\n",
      "If it is installed elsewhere, give its path as options(doedask.doe = \"...\"), or as the ",
      "environment variable DOE_COMMAND.",
      class = "doe_not_found"
    )
  }
  found[[1]]
}

# list(lag = c(0, 5), strength = TRUE, year = NULL) is --lag=0 --lag=5 --strength.
as_options <- function(options) {
  flags <- paste0("--", chartr("_", "-", names(options)))
  words <- Map(function(flag, value) {
    if (anyNA(value) || !(is.null(value) || is.atomic(value))) {
      refuse("The option ", flag, " needs a number or a name in quotes.")
    }
    if (is.logical(value)) flag[value] else sprintf("%s=%s", flag, as_utf8(as.character(value)))
  }, flags, options)
  unlist(words, use.names = FALSE)
}

# The lines that the command prints.
call_doe <- function(command, arguments, options) {
  files <- tempfile(c("out", "err"))
  on.exit(unlink(files))
  doe <- find_doe()
  local_utf8()
  words <- shQuote(c(command, as_options(options), "--", as_utf8(arguments)))
  before <- Sys.getenv("PYTHONUTF8")
  on.exit(if (nzchar(before)) Sys.setenv(PYTHONUTF8 = before) else Sys.unsetenv("PYTHONUTF8"), TRUE)
  Sys.setenv(PYTHONUTF8 = "1")
  status <- suppressWarnings(system2(doe, words, stdout = files[1], stderr = files[2]))
  said <- read_lines(files[2])
  if (status != 0) {
    from <- max(1, grep("^error: ", said, ignore.case = TRUE))
    problem <- paste(said[seq_along(said) >= from], collapse = "\n")
    if (grepl("No such option", problem)) problem <- paste(doe, "is older than 0.3.0. Upgrade it.")
    if (!nzchar(problem)) problem <- paste(doe, "stopped with status", status)
    refuse(in_r_terms(problem), class = if (status == 2) "doe_input_error" else "doe_run_error")
  }
  warn(sub("^warning: ", "", grep("^warning: ", said, value = TRUE)))
  read_lines(files[1])
}

# The command speaks of its own options, and of the file that stands for the data frame.
in_r_terms <- function(text) {
  terms <- c(
    "^[Ee]rror: " = "", "doedask-data\\.parquet" = "`data`", "--undirected" = "directed = FALSE",
    "--directed" = "directed = TRUE", " \\(in Python, [^)]*\\)" = "", "--ccode-([ab])" = "`ccode_\\1`",
    "--initiator-probability" = "`initiator_probability`", "--codes ([a-z0-9-]+)" = "codes = \"\\1\"",
    "--(lag|lead)\\b" = "`\\1s`", "--(prefix|codes|ccode|year)\\b" = "`\\1`",
    "--replace" = "replace = TRUE", "--first-draws" = "draws ="
  )
  for (pattern in names(terms)) text <- gsub(pattern, terms[[pattern]], text)
  text
}

# A column as bare numbers or text. One that is neither is sent empty, so that its name stays taken.
plain <- function(column) {
  if (!is.atomic(column) || NCOL(column) != 1) return(rep(NA_real_, NROW(column)))
  if (inherits(column, c("Date", "POSIXct"))) return(format(column, "%Y-%m-%d"))
  if (inherits(column, c("factor", "integer64"))) column <- as.character(column)
  values <- replace(as.vector(unclass(column)), is.na(column), NA)
  if (is.numeric(values) || is.logical(values)) values else as_utf8(as.character(values))
}

check_data <- function(data) {
  if (!is.data.frame(data)) refuse("`data` must be a data frame, not ", class(data)[1], ".")
  if (!nrow(data) || !ncol(data)) refuse("`data` is empty.")
  if (anyDuplicated(names(data))) {
    refuse("`data` has two columns named ", names(data)[anyDuplicated(names(data))], ".")
  }
}

# What `doe merge --json` says of the data. Its files are written to `folder`.
call_merge <- function(data, run, folder, options) {
  local_utf8()
  dir.create(folder)
  table <- file.path(folder, "doedask-data.parquet")
  columns <- stats::setNames(lapply(data, plain), as_utf8(names(data)))
  nanoparquet::write_parquet(list2DF(columns), table, compression = "uncompressed")
  options <- c(options, out = file.path(folder, "out.parquet"), json = TRUE)
  jsonlite::parse_json(
    paste(call_doe("merge", c(doe_run(run)$location, table), options), collapse = "\n"),
    simplifyVector = TRUE
  )
}

# Going round the class's own methods keeps every attribute, and the groups of a tibble.
with_columns <- function(data, columns) {
  kind <- oldClass(data)
  data <- unclass(data)
  data[names(columns)] <- columns
  oldClass(data) <- kind
  data
}
