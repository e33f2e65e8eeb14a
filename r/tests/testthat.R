library(testthat)
library(doedask)

test_check("doedask")
