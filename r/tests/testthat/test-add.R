test_that("each row gets the run's own scores, at every lag and lead", {
  expect_warning(
    added <- quietly(add_doe(dyads, run, directed = TRUE, lags = c(0, 5), leads = 1)),
    "Did you mean directed = FALSE"
  )
  stored <- function(row, shift) {
    file <- file.path(run$location, "scores/directed", paste0(row$year + shift, ".parquet"))
    scores <- nanoparquet::read_parquet(file)
    scores$pr_win_a[scores$ccode_a == row$ccode1 & scores$ccode_b == row$ccode2]
  }
  rows <- head(added[added$year < 1999 & !is.na(added$pr_win_a_lag5 + added$pr_win_a_lead1), ])
  expect_equal(nrow(rows), 6)
  for (row in split(rows, 1:6)) {
    found <- c(row$pr_win_a, row$pr_win_a_lag5, row$pr_win_a_lead1)
    expect_equal(found, sapply(c(0, -5, 1), stored, row = row), tolerance = 1e-6, ignore_attr = TRUE)
  }
  expect_true(all(is.na(added$pr_win_a_lead1[added$year == 1999])))
  expect_identical(added[names(dyads)], dyads[names(dyads)])
})

test_that("a grouped tibble keeps its groups, factors, labels, lists and attributes", {
  mine <- dplyr::tibble(
    ccode1 = haven::labelled(c(2, 1, NA), c(Two = 2), "Side A"), ccode2 = factor(c(9, 10, 9), 10:9),
    year = as.Date("1995-06-01"), notes = list(1, "a", NULL), imputed = "mine"
  ) |> dplyr::group_by(ccode2)
  attr(mine, "ps_data_type") <- "dyad_year"
  expect_warning(
    expect_message(added <- add_doe(mine, run, FALSE), "2 of 3 rows", class = "doe_message"),
    "doe_imputed",
    class = "doe_warning"
  )
  kept <- setdiff(names(attributes(mine)), "names")
  expect_identical(attributes(added)[kept], attributes(mine)[kept])
  expect_identical(unclass(added)[names(mine)], unclass(mine)[names(mine)])
  wanted <- scored$pr_win_a[with(scored, ccode1 == 2 & ccode2 == 9 & year == 1995)]
  expect_equal(added$pr_win_a[c(1, 3)], c(wanted, NA))
  expect_match(attr(added$pr_win_a, "label"), "A wins")
  expect_output(print(doe_codebook(added)), "Carroll")
  expect_no_error(haven::write_dta(added[names(added) != "notes"], tempfile()))
})

test_that("an archive gives the same, whatever the letters in its path and in the keys' names", {
  zip <- file.path(tempdir(), "Z\u00fcrich's $HOME `a b`.zip")
  doedask:::call_doe("archive", run$location, list(out = zip, draws = TRUE))
  odd <- stats::setNames(dyads, c("-\u00e9tat \"A\"", "$(B) ; b", "\u5e74", names(dyads)[-(1:3)]))
  keys <- names(odd)
  added <- quietly(add_doe(odd, doe_run(zip), FALSE, ccode_a = keys[1], ccode_b = keys[2], year = keys[3]))
  expect_equal(added$pr_win_a, scored$pr_win_a)
  renamed <- " ma\u00df, p"
  names(added)[names(added) == "pr_win_a"] <- renamed
  for (fit in c(stats::glm, fixest::feglm)) {
    pooled <- doe_pool(added, zip, \(d) fit(onset ~ p, data = data.frame(onset = d$onset, p = d[[renamed]])))
    wanted <- doe_pool(scored, run, \(d) fit(onset ~ pr_win_a, data = d))
    expect_equal(unname(pooled$refits), unname(wanted$refits), tolerance = 1e-5)
  }
})

test_that("names with accents also work in the C locale", {
  withr::local_locale(LC_CTYPE = "C")
  year <- rawToChar(charToRaw("ann\u00e9e")) # unmarked, as read from a script
  odd <- stats::setNames(dyads, replace(names(dyads), 3, year))
  expect_equal(quietly(add_doe(odd, run, FALSE, year = year))$pr_win_a, scored$pr_win_a)
  expect_identical(Sys.getlocale("LC_CTYPE"), "C")
})

test_that("state-years get the strengths that pairs get, and can be pooled", {
  states <- stats::setNames(dyads[c("ccode1", "year", "trade")], c("ccode", "year", "trade"))
  states <- quietly(add_strength(states, run, lags = c(0, 1)))
  expect_equal(c(states$strength), c(quietly(add_doe(dyads, run, FALSE, strength = TRUE))$strength_a))
  pooled <- doe_pool(subset(states, year > 1991), run, \(d) lm(trade ~ strength_lag1, d))
  expect_identical(pooled$drawn, "strength_lag1")
})

test_that("mistakes are classed errors in R's terms", {
  expect_error(add_doe(dyads, run), "directed = TRUE", class = "doe_input_error")
  expect_error(add_doe(scored, run, FALSE), "^`data` already has.*`prefix`", class = "doe_input_error")
  expect_error(add_doe(run, dyads, FALSE), "must be a data frame", class = "doe_input_error")
  expect_error(doe_run(tempdir()), "neither a run folder nor an archive", class = "doe_input_error")
  expect_error(quietly(doe_run("no-such-job", out = tempfile())), "no-such-job", class = "doe_input_error")
})

test_that("doe is looked for on the PATH, then where the user says, then in the clone", {
  doe <- doedask:::find_doe()
  clone <- withr::local_tempdir()
  local_mocked_bindings(clone = clone)
  withr::with_options(list(doedask.doe = file.path(R.home("bin"), "R")), {
    expect_identical(doedask:::find_doe(), doe)
  })
  withr::local_envvar(PATH = "", DOE_COMMAND = NA)
  expect_error(add_doe(dyads, run, FALSE), "pip install", class = "doe_not_found")
  in_clone <- file.path(clone, ".venv/bin/doe")
  dir.create(dirname(in_clone), recursive = TRUE)
  file.create(in_clone)
  expect_identical(doedask:::find_doe(), in_clone)
  withr::with_envvar(c(DOE_COMMAND = doe), expect_identical(doedask:::find_doe(), doe))
  withr::with_options(list(doedask.doe = doe), expect_identical(doedask:::find_doe(), doe))
})
