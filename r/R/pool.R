doe_pool <- function(data, run, fit, vcov = stats::vcov, coef = stats::coef, draws = NULL,
                     fixed = NULL, ccode_a = NULL, ccode_b = NULL, ccode = NULL, year = NULL,
                     codes = NULL, initiator_probability = NULL) {
  check_data(data)
  if (!is.function(fit)) {
    refuse("`fit` must be a function of the data, such as function(d) glm(y ~ pr_win_a, binomial, d).")
  }
  if (!is.function(vcov)) {
    refuse(
      "`vcov` must be a function of the model, such as ",
      "function(m) sandwich::vcovCL(m, cluster = ~dyad_cluster)."
    )
  }
  if (!is.null(draws) && !(is.numeric(draws) && isTRUE(draws >= 2))) {
    refuse("`draws` must be a number, and a spread needs at least 2.")
  }
  if (length(unknown <- setdiff(fixed, names(data)))) {
    refuse("`fixed` names ", listed(unknown), ", which `data` does not have.")
  }
  given <- Filter(Negate(is.null), list(
    ccode_a = ccode_a, ccode_b = ccode_b, ccode = ccode, year = year, codes = codes,
    initiator_probability = initiator_probability,
    states = if (length(c(ccode, ccode_a, ccode_b))) !is.null(ccode)
  ))
  estimated <- function(data) estimates_of(coef(fit(data)))
  model <- fit(data)
  estimates <- estimates_of(coef(model))
  plain_variance <- variance_of(model, vcov, names(estimates))
  check_clustered(data, model, vcov)
  formula <- tryCatch(stats::formula(model), error = function(e) NULL)
  # Whatever `fit` does inside, it uses a column if shuffling that column changes its estimates.
  uses <- function(names) {
    if (!length(names)) return(FALSE)
    refit <- try(suppressWarnings(suppressMessages(estimated(shuffled(data, names)))), silent = TRUE)
    !isTRUE(all.equal(refit, estimates, tolerance = 1e-10))
  }

  idle <- idle_scores(data, formula, uses)
  keys <- utils::modifyList(keys_of(data), given)
  drawn <- read_draws(data, run, keys, draws, idle)
  check_undrawn(data, c(drawn$columns, idle), fixed, formula, uses)
  refits <- do.call(rbind, lapply(seq_len(drawn$count), function(number) {
    refit <- suppressMessages(estimated(drawn$data(number)))
    if (!identical(is.na(refit), is.na(estimates))) {
      refuse("On draw ", number, ", the model does not estimate the same terms.")
    }
    refit
  }))
  if (all(t(refits) == estimates, na.rm = TRUE)) {
    refuse(
      "No draw changed the estimates. `fit` must use the data that it is given, and one of ",
      listed(drawn$columns), "."
    )
  }
  warn_if_lopsided(refits, diag(plain_variance))
  named <- intersect(names(data), c(fixed, all.vars(formula), all.vars(body(fit))))
  structure(class = "doe_pooled", list(
    estimates = estimates, plain_variance = plain_variance, refits = refits, model = model,
    drawn = drawn$columns, fixed = setdiff(named, c(drawn$columns, idle)), scores_id = drawn$scores_id
  ))
}

# If one draw gives most of a variance that adds over a tenth to a term's error.
warn_if_lopsided <- function(refits, plain) {
  squares <- scale(refits, scale = FALSE)^2
  matters <- sqrt(plain + apply(refits, 2, stats::var)) > 1.1 * sqrt(plain)
  terms <- colnames(refits)[which(matters & 2 * apply(squares, 2, max) > colSums(squares))]
  if (length(terms) && nrow(refits) > 2) warn(paste0( # each of two gives just half
    "One of the ", nrow(refits), " draws gives over half of the draws' variance for ",
    listed(utils::head(terms, 5)), if (length(terms) > 5) ", ...",
    ", so the standard error is unsteady: use more draws (scoring.draws in the job)."
  ))
}

# Scores that the model does not use. Drawing them would only take time and memory.
idle_scores <- function(data, formula, uses) {
  scores <- grep(SCORE_NAMES, names(data), value = TRUE)
  idle <- setdiff(scores, all.vars(formula))
  if (uses(idle)) return(character())
  if (length(idle) == length(scores)) idle[-1] else idle # the command needs one to know the run by
}

# The columns that the command recognised as the run's, and a function for the data in one draw.
read_draws <- function(data, run, keys, count, idle) {
  folder <- tempfile("doedask")
  on.exit(unlink(folder, recursive = TRUE))
  file <- file.path(folder, "draws.parquet")
  sent <- unclass(data)[!grepl("dyad_cluster$", names(data)) & !names(data) %in% idle]
  options <- list(no_scores = TRUE, draws_file = file, first_draws = count)
  done <- call_merge(sent, run, folder, c(keys, options))
  if (done$draw_count < 2) refuse("A spread needs at least 2 draws, and this run has 1.")
  columns <- names(data)[match(done$drawn, as_utf8(names(data)))]
  all_draws <- nanoparquet::read_parquet(file, col_select = done$drawn)
  in_draw <- function(number) {
    rows <- (number - 1) * nrow(data) + seq_len(nrow(data))
    moved <- Map(function(own, values) `attributes<-`(values[rows], attributes(own)), unclass(data)[columns], all_draws)
    with_columns(data, moved)
  }
  list(columns = columns, count = done$draw_count, scores_id = done$scores_id, data = in_draw)
}

estimates_of <- function(found) {
  if (is.matrix(found) && is.numeric(found)) { # a row an outcome, as from nnet::multinom
    terms <- outer(colnames(found), rownames(found), function(term, row) paste0(row, ":", term))
    found <- stats::setNames(c(t(found)), terms)
  }
  if (!is.numeric(found) || is.null(names(found)) || anyDuplicated(names(found))) {
    refuse("coef() of the model must give named numbers. If another function does, give it as `coef`.")
  }
  found
}

variance_of <- function(model, vcov, terms) {
  variance <- vcov(model)
  if (length(dim(variance)) != 2 || nrow(variance) != ncol(variance)) {
    refuse("`vcov` must give the matrix of the coefficients' variances and covariances.")
  }
  variance <- as.matrix(variance)
  unnamed <- is.null(rownames(variance)) && nrow(variance) == length(terms)
  at <- if (unnamed) seq_along(terms) else match(terms, rownames(variance))
  if (all(is.na(at))) refuse("`vcov` has none of the terms that `coef` has: ", listed(terms), ".")
  matrix(variance[at, at], length(terms), dimnames = list(terms, terms))
}

# A misspelt `d$column` is NULL, which sandwich and fixest both take for no clusters at all.
check_clustered <- function(data, model, vcov) {
  of_fixest <- inherits(model, "fixest")
  asked <- any(grepl("cluster|vcovCL", c(deparse(body(vcov)), if (of_fixest) names(model$call))))
  named <- intersect(c(all.names(body(vcov)), if (of_fixest) all.names(model$call$cluster)), names(data))
  row_each <- any(vapply(unclass(data)[named], anyDuplicated, 0) == 0) # as in a cross-section
  if (!asked || row_each) return(invisible())
  variance <- as.matrix(vcov(model))
  is_same <- function(other) {
    tryCatch(isTRUE(all.equal(c(variance), c(other), tolerance = 1e-9)), error = function(e) FALSE)
  }
  by_row <- function(type) is_same(suppressWarnings(sandwich::vcovCL(model, type = type)))
  if (by_row("HC0") || by_row("HC1") || is_same(sandwich::sandwich(model)) ||
    (of_fixest && is_same(stats::vcov(model, vcov = "iid")))) {
    refuse(
      "Clusters were asked for, but the errors are those of none: the cluster is NULL, or has one ",
      "row each. Write cluster = ~dyad_cluster, or do not ask for clusters."
    )
  }
}
