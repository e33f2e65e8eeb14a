# Each model fitted by R, then its clustered errors and margins by plain numerical differences.
d <- read.csv("table.csv")
d$level <- factor(d$level)
d$region <- factor(d$region)
right <- ~ x * log(pmin(pr_win_a, pr_win_b)) + pr_win_a:ally + I(x^2) + ally + region
design <- function(d) model.matrix(right, d)
width <- ncol(design(d))
with_outcome <- function(name) update(right, paste(name, "~ ."))
binary <- function(p) cbind(1 - p, p)

differences <- function(f, theta, h = 1e-4) {
  sapply(seq_along(theta), function(j) {
    step <- h * (seq_along(theta) == j)
    (f(theta + step) - f(theta - step)) / (2 * h)
  })
}

exact <- list(reltol = 1e-14, maxit = 1000)
logit <- glm(with_outcome("y"), binomial, d, epsilon = 1e-13)
probit <- glm(with_outcome("y"), binomial("probit"), d, epsilon = 1e-13)
multinomial <- nnet::multinom(with_outcome("level"), d, trace = FALSE, reltol = 1e-14, maxit = 1000)
ordered <- MASS::polr(with_outcome("level"), d, method = "probit", control = exact, Hess = TRUE)
spread <- function(b, d) {
  binary(pnorm(design(d) %*% b[1:width] / exp(cbind(d$x, d$pr_win_b) %*% b[-(1:width)])))
}
losses <- function(b, predict, y) -log(predict(b, d)[cbind(seq_along(y), y)])
loss <- function(b) sum(losses(b, spread, d$y + 1))
heteroskedastic <- optim(
  c(coef(probit), 0, 0), loss, function(b) differences(loss, b), method = "BFGS", control = exact
)

models <- list(
  logit = list(coef(logit), d$y + 1, function(b, d) binary(plogis(design(d) %*% b))),
  probit = list(coef(probit), d$y + 1, function(b, d) binary(pnorm(design(d) %*% b))),
  hetprobit = list(heteroskedastic$par, d$y + 1, spread),
  mlogit = list(c(t(coef(multinomial))), as.integer(d$level), function(b, d) {
    odds <- cbind(1, exp(design(d) %*% matrix(b, width)))
    odds / rowSums(odds)
  }),
  oprobit = list(c(coef(ordered), ordered$zeta), as.integer(d$level), function(b, d) {
    index <- c(design(d)[, -1] %*% b[1:(width - 1)])
    below <- pnorm(outer(-index, b[width:length(b)], "+"))
    cbind(below, 1) - cbind(0, below)
  })
)

set <- function(name, value) {
  d[[name]][] <- value
  d
}
slope <- function(name) {
  list(set(name, d[[name]] + 1e-6), set(name, d[[name]] - 1e-6), 2e-6)
}
contrasts <- list(
  "x, per unit" = slope("x"),
  "pr_win_a, per unit" = slope("pr_win_a"),
  "pr_win_b, per unit" = slope("pr_win_b"),
  "ally, 0 to 1" = list(set("ally", 1), set("ally", 0), 1),
  "region, east to west" = list(set("region", "west"), set("region", "east"), 1)
)
lowest <- set("pr_win_a", quantile(d$pr_win_a, 0.05))

found <- NULL
report <- function(model, what, outcome, estimate, se) {
  found <<- rbind(found, data.frame(model, what, outcome, estimate, se, row.names = NULL))
}
for (name in names(models)) {
  b <- models[[name]][[1]]
  predict <- models[[name]][[3]]
  by_row <- function(b) losses(b, predict, models[[name]][[2]])
  sums <- rowsum(differences(by_row, b), d$group)
  bread <- solve(differences(function(b) colSums(differences(by_row, b)), b))
  covariance <- bread %*% crossprod(sums) %*% bread * nrow(sums) / (nrow(sums) - 1)
  report(name, "coefficients", NA, b, sqrt(diag(covariance)))
  margin <- function(what, f) {
    gradient <- differences(f, b)
    report(name, what, seq_along(f(b)) - 1, f(b), sqrt(diag(gradient %*% covariance %*% t(gradient))))
  }
  for (what in names(contrasts)) {
    ends <- contrasts[[what]]
    margin(what, function(b) colMeans(predict(b, ends[[1]]) - predict(b, ends[[2]])) / ends[[3]])
  }
  margin("curve", function(b) colMeans(predict(b, lowest)))
}

packaged <- function(fit) sqrt(diag(sandwich::vcovCL(fit, cluster = d$group, type = "HC0")))
report("logit", "sandwich", NA, coef(logit), packaged(logit))
report("oprobit", "sandwich", NA, c(coef(ordered), ordered$zeta), packaged(ordered))

# Vuong's statistic is the corrected mean gain over the standard error of that mean.
rival <- glm(y ~ x + ratio, binomial, d, epsilon = 1e-13)
gain <- dbinom(d$y, 1, fitted(logit), log = TRUE) - dbinom(d$y, 1, fitted(rival), log = TRUE)
error <- sqrt(c(sandwich::vcovCL(lm(gain ~ 1), cluster = d$group, type = "HC0")))
report("logit", "vuong", NA, (BIC(rival) - BIC(logit)) / 2 / nrow(d) / error, NA)
write.csv(found, "found.csv", row.names = FALSE)
