# What doe_pool() gives, for the console, broom and modelsummary.

coef.doe_pooled <- function(object, ...) object$estimates

vcov.doe_pooled <- function(object, ...) object$plain_variance + stats::cov(object$refits)

nobs.doe_pooled <- function(object, ...) {
  tryCatch(stats::nobs(object$model), error = function(e) NA_integer_)
}

confint.doe_pooled <- function(object, parm, level = 0.95, ...) {
  table <- tidy.doe_pooled(object, conf.level = level)
  ends <- paste(format(50 * (1 + c(-level, level)), trim = TRUE), "%")
  bounds <- matrix(c(table$conf.low, table$conf.high), ncol = 2, dimnames = list(table$term, ends))
  if (missing(parm)) bounds else bounds[parm, , drop = FALSE]
}

tidy.doe_pooled <- function(x, conf.int = TRUE, conf.level = 0.95, exponentiate = FALSE, ...) {
  estimate <- x$estimates
  se_plain <- sqrt(diag(x$plain_variance))
  se_draws <- apply(x$refits, 2, stats::sd)
  se <- sqrt(se_plain^2 + se_draws^2)
  # Satterthwaite's degrees of freedom: a spread from a few draws is itself uncertain.
  df <- (nrow(x$refits) - 1) * (se / se_draws)^4
  reach <- stats::qt((1 + conf.level) / 2, df) * se
  shown <- if (exponentiate) exp else identity
  table <- data.frame(
    term = names(estimate), estimate = shown(estimate), std.error = se, statistic = estimate / se,
    p.value = 2 * stats::pt(-abs(estimate / se), df),
    conf.low = shown(estimate - reach), conf.high = shown(estimate + reach),
    df, se_plain, se_draws, row.names = NULL
  )
  if (conf.int) table else table[!startsWith(names(table), "conf.")]
}

glance.doe_pooled <- function(x, ...) {
  measure <- function(of) tryCatch(as.numeric(of(x$model))[1], error = function(e) NA_real_)
  data.frame(
    nobs = stats::nobs(x), logLik = measure(stats::logLik), AIC = measure(stats::AIC),
    BIC = measure(stats::BIC), draws = nrow(x$refits)
  )
}

summary.doe_pooled <- function(object, ...) object # which prints as its table

print.doe_pooled <- function(x, digits = 3, ...) {
  table <- tidy.doe_pooled(x)
  figures <- as.matrix(table[c("estimate", "std.error", "se_plain", "se_draws", "statistic", "p.value")])
  dimnames(figures) <- list(table$term, c("Estimate", "Std. Error", "plain", "draws", "t", "Pr(>|t|)"))
  cat(sprintf(
    "%s on %s rows, pooled over %d draws of the scores %s\n\n",
    class(x$model)[1], format(stats::nobs(x), big.mark = ","), nrow(x$refits), x$scores_id
  ))
  stats::printCoefmat(figures, digits = digits, cs.ind = 1:4, tst.ind = 5, ...)
  writeLines(c("", strwrap(exdent = 2, c(
    "Each error joins the model's own (plain) and the spread of its refits (draws).",
    paste0("Drawn: ", listed(x$drawn), "."),
    if (length(x$fixed)) paste0("Held fixed: ", listed(x$fixed), ".")
  ))))
  invisible(x)
}
