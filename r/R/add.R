SCORE_NAMES <- "pr_(win|stalemate)|^strength(_(a|b|min|max))?(_(lag|lead)[0-9]+)?$"

add_doe <- function(data, run, directed, lags = NULL, leads = NULL, strength = FALSE,
                    capabilities = FALSE, details = FALSE, derived = TRUE, relevant = FALSE,
                    initiator_probability = NULL, ccode_a = NULL, ccode_b = NULL, year = NULL,
                    codes = NULL, prefix = NULL, data_dir = NULL) {
  if (missing(directed) || !(isTRUE(directed) || isFALSE(directed))) {
    refuse("Say directed = TRUE if the first state of a row is the initiator, or else directed = FALSE.")
  }
  keys <- list(
    ccode_a = ccode_a, ccode_b = ccode_b, year = year, codes = codes,
    initiator_probability = initiator_probability
  )
  add_columns(data, run, keys, list(
    directed = directed, undirected = !directed, lag = lags, lead = leads, strength = strength,
    capabilities = capabilities, details = details, no_derived = !derived, prefix = prefix,
    relevant = if (relevant) "flag", data = if (!is.null(data_dir)) path.expand(data_dir)
  ))
}

add_strength <- function(data, run, lags = NULL, leads = NULL, capabilities = FALSE, ccode = NULL,
                         year = NULL, codes = NULL, prefix = NULL) {
  keys <- list(states = TRUE, ccode = ccode, year = year, codes = codes)
  options <- list(lag = lags, lead = leads, capabilities = capabilities, prefix = prefix)
  add_columns(data, run, keys, options)
}

add_columns <- function(data, run, keys, options) {
  check_data(data)
  folder <- tempfile("doedask")
  on.exit(unlink(folder, recursive = TRUE))
  done <- call_merge(data, run, folder, c(keys, options))
  out <- file.path(folder, "out.parquet")
  added <- nanoparquet::read_parquet(out, col_select = done$columns)
  added <- Map(function(values, label) structure(values, label = label), added, done$labels[names(added)])
  inform(in_r_terms(done$messages))
  warn(in_r_terms(done$warnings))

  scored <- with_columns(data, added)
  earlier <- attr(data, "doe", exact = TRUE)
  # Pairs' keys also serve for the strength of either side, so they are the ones to keep.
  if (isTRUE(keys$states) && !is.null(earlier$keys$year) && !isTRUE(earlier$keys$states)) {
    keys <- keys_of(data)
  } else if (all(done$keys %in% as_utf8(names(data)))) {
    keys[c(if (isTRUE(keys$states)) "ccode" else c("ccode_a", "ccode_b"), "year")] <- done$keys
  }
  attr(scored, "doe") <- list(
    keys = keys,
    names = names(scored),
    own = earlier$own %||% names(data)[cumsum(grepl(SCORE_NAMES, names(data))) == 0],
    codebook = c(earlier$codebook, in_r_terms(read_lines(paste0(out, ".codebook.txt"))), "")
  )
  scored
}

# Present names of columns that the data had when the scores were added. A renamed one is taken to
# have kept its place. A wrong guess at a key is safe: the command then finds none of its scores.
present_names <- function(data, old) {
  before <- as_utf8(attr(data, "doe", exact = TRUE)$names)
  now <- as_utf8(names(data))
  in_place <- now[match(as_utf8(old), before)]
  ifelse(as_utf8(old) %in% now | is.na(in_place) | in_place %in% before, as_utf8(old), in_place)
}

# The options by which the scores were matched. Many of R's functions drop that record.
keys_of <- function(data) {
  keys <- attr(data, "doe", exact = TRUE)$keys
  if (is.null(keys)) {
    of_pairs <- any(grepl("pr_|strength_(a|b|min|max)", names(data)))
    return(list(states = !of_pairs && any(c("ccode", "gwcode") %in% tolower(names(data)))))
  }
  columns <- setdiff(names(Filter(is.character, keys)), "codes")
  keys[columns] <- present_names(data, unlist(keys[columns], use.names = FALSE) %||% character())
  keys
}

doe_codebook <- function(data) {
  lines <- attr(data, "doe", exact = TRUE)$codebook
  if (is.null(lines)) refuse("`data` has no codebook. Ask for it straight after add_doe().")
  structure(lines, class = "doe_codebook")
}

print.doe_codebook <- function(x, ...) {
  writeLines(x)
  invisible(x)
}
