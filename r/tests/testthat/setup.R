# DOE_TEST_RUN may name a finished run of the demo, which spares computing one.
folder <- Sys.getenv("DOE_TEST_RUN")
run <- if (nzchar(folder)) doe_run(folder) else doe_run("demo", out = tempfile())
quietly <- function(code) suppressMessages(code, classes = "doe_message")

set.seed(1)
dyads <- expand.grid(ccode1 = 1:8, ccode2 = 9:16, year = 1990:1999)
dyads <- dyads[sample(nrow(dyads)), ]
dyads$trade <- rexp(nrow(dyads))
dyads$allies <- rbinom(nrow(dyads), 1, 0.3)
dyads$onset <- rbinom(nrow(dyads), 1, 0.3)
scored <- quietly(add_doe(dyads, run, directed = FALSE, lags = c(0, 5)))
