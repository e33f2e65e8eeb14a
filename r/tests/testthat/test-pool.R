power_shift <- function(d) {
  glm(onset ~ allies + pr_win_max_if_decided + abs(pr_win_a_if_decided - pr_win_a_if_decided_lag5), binomial, d)
}
clustered <- function(m) sandwich::vcovCL(m, cluster = ~dyad_cluster)
pooled <- doe_pool(scored, run, power_shift, clustered)
errors <- function(x) unname(sqrt(diag(vcov(x))))

test_that("the errors are those of a loop over the command's files of draws", {
  files <- file.path(withr::local_tempdir(), c("in.csv", "out.csv", "out_draws"))
  write.csv(dyads, files[1], row.names = FALSE)
  options <- list(out = files[2], undirected = TRUE, lag = c(0, 5), draws = TRUE)
  doedask:::call_doe("merge", c(run$location, files[1]), options)
  refits <- sapply(list.files(files[3], full.names = TRUE), \(file) coef(power_shift(read.csv(file))))
  model <- power_shift(read.csv(files[2]))
  expect_equal(coef(pooled), coef(model), tolerance = 1e-4)
  expect_equal(vcov(pooled), clustered(model) + cov(t(refits)), tolerance = 1e-4)
})

test_that("the data may be filtered, sorted, renamed and extended, with a shift made beforehand", {
  changed <- scored |>
    dplyr::filter(!is.na(pr_win_a_lag5)) |>
    dplyr::arrange(trade) |>
    dplyr::rename(a = ccode1, b = ccode2, when = year, level = pr_win_max_if_decided) |>
    dplyr::mutate(
      shift = abs(pr_win_a_if_decided - pr_win_a_if_decided_lag5), pact = ifelse(allies, "yes", "no"),
      unused = pr_win_a^2
    )
  again <- doe_pool(changed, run, \(d) glm(onset ~ pact + level + shift, binomial, d), clustered)
  expect_equal(errors(again), errors(pooled), tolerance = 1e-4)
  expect_true(all(c("level", "shift") %in% again$drawn))
})

test_that("what is made from the scores and cannot be drawn is refused", {
  p <- scored$pr_win_a_if_decided
  before <- scored$pr_win_a_if_decided_lag5
  made <- list(
    log(p / before), p * scored$trade, ave(p, scored$dyad_cluster), cut(p, 3),
    (p - 0.5) * (before - 0.5) < 0
  )
  for (values in made) {
    for (data in list(scored, scored[names(scored)])) { # with and without add_doe()'s record
      data$x <- values
      fit <- \(d) glm(onset ~ pr_win_a + x, binomial, d)
      expect_error(doe_pool(data, run, fit, draws = 2), "uses x,", class = "doe_undrawn_error")
    }
  }
  hidden <- \(d) glm(onset ~ pr_win_a + z, binomial, transform(d, z = x))
  expect_error(doe_pool(data, run, hidden, draws = 2), "uses x,", class = "doe_undrawn_error")
  data$trade <- (p - before)^2
  fit <- \(d) glm(onset ~ pr_win_a + trade, binomial, d)
  expect_error(doe_pool(data, run, fit, draws = 2), "uses trade,", class = "doe_undrawn_error")
})

test_that("a later column is accepted if it follows from earlier ones, or is declared fixed", {
  data <- transform(scored,
    logged = log(trade), both = trade * allies, late = year > 1994, dyad = paste(ccode1, ccode2),
    joined = rnorm(nrow(scored))
  )
  fit <- \(d) lm(onset ~ pr_win_a + logged + both + late + joined + dyad, d)
  expect_error(doe_pool(data, run, fit), "uses joined,", class = "doe_undrawn_error")
  expect_output(print(doe_pool(data, run, fit, fixed = "joined")), "Held fixed: onset, logged, both, late, dyad, joined")
})

test_that("fixest agrees with glm, and takes fixed effects", {
  fit <- \(d) fixest::feglm(formula(pooled$model), d, binomial, cluster = ~dyad_cluster)
  expect_equal(errors(suppressMessages(doe_pool(scored, run, fit))), errors(pooled), tolerance = 0.01)
  within <- doe_pool(scored, run, \(d) fixest::feols(onset ~ pr_win_a | year, d, cluster = ~dyad_cluster))
  dummies <- doe_pool(scored, run, \(d) lm(onset ~ pr_win_a + factor(year), d))
  expect_equal(within$refits[, "pr_win_a"], dummies$refits[, "pr_win_a"])
})

test_that("a statistic with no formula is pooled over the scores that it uses", {
  means <- \(d) colMeans(d[c("pr_win_b", "pr_win_b_lag5")], na.rm = TRUE)
  found <- doe_pool(scored, run, means, vcov = \(m) diag(0, 2), coef = identity)
  expect_true(all(errors(found) > 0))
})

test_that("a cluster that is NULL is an error", {
  none <- \(m) sandwich::vcovCL(m, cluster = m$data$pair)
  expect_error(doe_pool(scored, run, power_shift, none), "NULL", class = "doe_input_error")
  expect_error(doe_pool(scored, run, \(d) lm(onset ~ pr_win_a, d), none), "NULL", class = "doe_input_error")
  fit <- \(d) fixest::feols(onset ~ pr_win_a | year, d, cluster = d$pair)
  expect_error(suppressMessages(doe_pool(scored, run, fit)), "NULL", class = "doe_input_error")
  expect_no_error(doe_pool(scored[scored$year == 1999, ], run, power_shift, clustered, draws = 2))
  expect_error(doe_pool(scored, run, power_shift, NULL), "function", class = "doe_input_error")
})

test_that("a model that ignores the draws, or has another run's scores, is refused", {
  expect_error(doe_pool(scored, run, \(d) power_shift(scored)), "No draw", class = "doe_input_error")
  other <- transform(scored, pr_win_a = rev(pr_win_a))
  expect_error(doe_pool(other, run, \(d) lm(onset ~ pr_win_a, d)), "not this run's", class = "doe_input_error")
})

test_that("the pooled errors reach the console, broom and modelsummary", {
  table <- broom::tidy(pooled)
  expect_equal(table$std.error, errors(pooled))
  expect_equal(table$conf.high - table$estimate, qt(0.975, table$df) * table$std.error)
  expect_equal(unname(confint(pooled)[, 1]), table$conf.low)
  expect_equal(broom::glance(pooled)[c("nobs", "draws")], data.frame(nobs = nobs(pooled$model), draws = 20))
  expect_output(print(pooled), "pooled over 20 draws")
  shown <- modelsummary::modelsummary(list(m = pooled), "data.frame", fmt = 6, statistic = c("std.error", "p.value"))
  figures <- \(kind) as.numeric(gsub("[()<]", "", shown$m[shown$statistic == kind]))
  expect_equal(figures("std.error"), table$std.error, tolerance = 1e-5)
  expect_equal(figures("p.value"), table$p.value, tolerance = 1e-4)
})

test_that("the summary is the table, and lists an overwritten column as held fixed", {
  data <- dplyr::mutate(scored, trade = abs(pr_win_a - ave(pr_win_a, dyad_cluster)))
  found <- doe_pool(data, run, \(d) lm(onset ~ pr_win_a + trade, d), draws = 2)
  expect_output(print(summary(found)), "Std. Error.*Held fixed: trade, onset")
})

test_that("one draw that makes most of an error is warned of", {
  refits <- cbind(wild = c(7.6, seq(1.4, 3.3, length.out = 19)), even = 1:20)
  expect_warning(doedask:::warn_if_lopsided(refits, c(0.07, 0.07)), "for wild, so", class = "doe_warning")
  expect_no_warning(doedask:::warn_if_lopsided(refits, c(100, 0.07)))
  first <- doe_pool(scored, run, \(d) c(p = d$pr_win_a[1]), \(m) diag(1), identity, draws = 4)$refits[1]
  spike <- \(d) c(p = as.numeric(d$pr_win_a[1] == first))
  expect_warning(doe_pool(scored, run, spike, \(m) diag(0, 1), identity, draws = 4), "One of the 4 draws")
})

test_that("a later dummy for a span of years must be declared, unlike one threshold", {
  data <- transform(scored, span = year >= 1993 & year <= 1996)
  expect_error(doe_pool(data, run, \(d) lm(onset ~ pr_win_a + span, d), draws = 2), "uses span,")
})
