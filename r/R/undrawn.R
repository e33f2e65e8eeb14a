# A column made from the scores, such as log(p / p_lag5), must not stay fixed while they are drawn.
# The command draws those that it recognises. Of the rest, the model may use a column only if it
# was there before the scores, follows from such columns, or is declared `fixed`.

NOT_ESTIMATES <- paste0(
  "(dyad_cluster|imputed|projected|simulated|politically_relevant|",
  "cinc(_(a|b|min|max|share_a|share_max|ratio))?)(_(lag|lead)[0-9]+)?$"
)
PROBED_ROWS <- 40

check_undrawn <- function(data, scores, fixed, formula, uses) {
  numbers <- lapply(data, as_numbers)
  undrawn <- setdiff(names(data), c(scores, fixed))
  own <- intersect(undrawn, c(own_columns(data, scores), grep(NOT_ESTIMATES, undrawn, value = TRUE)))
  outcome <- if (length(formula) == 3) intersect(undrawn, all.vars(formula[[2]]))

  # An old name may have been given new values, and an outcome may be a score in disguise.
  trusted <- intersect(c(own, outcome), all.vars(formula))
  made <- Filter(function(name) follows(numbers[[name]], numbers[scores]), trusted)
  if (length(made)) refuse_undrawn(made, "follows from the scores")

  later <- setdiff(undrawn, c(own, outcome))
  if (!uses(later)) return(invisible())
  sources <- numbers[setdiff(c(own, fixed), scores)]
  is_clear <- function(name) regroups(numbers[[name]], sources) || follows(numbers[[name]], sources)
  unclear <- Filter(Negate(is_clear), later)
  if (uses(unclear)) {
    named <- Filter(uses, unclear)
    if (!length(named)) named <- unclear
    refuse_undrawn(named, "came after the scores and may be made from them")
  }
}

refuse_undrawn <- function(names, reason) {
  refuse(
    "The model uses ", listed(names), ", which ", reason, ", but cannot be drawn with them. The ",
    "errors would leave that uncertainty out. Compute what depends on the scores inside `fit` or ",
    "its formula. For what does not, say fixed = ", deparse1(names), ".",
    class = c("doe_undrawn_error", "doe_input_error")
  )
}

# Those that were there before the scores: by add_doe()'s record, or else by their place.
own_columns <- function(data, scores) {
  recorded <- attr(data, "doe", exact = TRUE)$own
  if (is.null(recorded)) return(names(data)[cumsum(names(data) %in% scores) == 0])
  names(data)[as_utf8(names(data)) %in% present_names(data, recorded)]
}

as_numbers <- function(column) {
  values <- if (is.factor(column)) as.integer(column) else plain(column)
  as.numeric(if (is.character(values)) factor(values) else values)
}

# Values from other rows, some repeated so that means change too. R's random numbers are untouched.
shuffled <- function(data, names) {
  rows <- ceiling(nrow(data) * sin(seq_len(nrow(data)) * 1e3)^2)
  with_columns(data, lapply(unclass(data)[names], function(column) {
    if (is.null(dim(column))) column[rows] else column[rows, , drop = FALSE]
  }))
}

# Whether x only gives other labels to the groups of some column, as a dyad's name does to its id.
regroups <- function(x, columns) {
  groups <- match(x, x)
  same <- function(column) identical(match(column, column), groups)
  all(x %% 1 == 0, na.rm = TRUE) && anyDuplicated(x) && any(vapply(columns, same, NA))
}

# Whether x rises or falls with one of the columns, or with a sum, difference, product, ratio,
# minimum or maximum of two. Logs, squares, thresholds and absolute values all do, piece by piece.
follows <- function(x, columns) {
  rows <- which(is.finite(x))
  rows <- rows[order(x[rows])]
  if (!length(columns) || length(unique(x[rows])) < 2) return(FALSE)
  spaced <- function(all) all[seq(1, length(all), length.out = PROBED_ROWS)]
  steps <- which(diff(x[rows]) > 0) # so that a rare value is probed too
  probed <- rows[unique(c(spaced(seq_along(rows)), spaced(steps), spaced(steps) + 1))]
  few <- do.call(cbind, lapply(columns, `[`, probed))
  turns <- if (length(steps) >= PROBED_ROWS) 1 else 0 # few values would fit a turn by chance
  for (first in seq_along(columns)) {
    others <- first:length(columns)
    for (join in list(`+`, `-`, `*`, `/`, pmin, pmax)) {
      likely <- moves_with(x[probed], join(few[, others, drop = FALSE], few[, first]), turns)
      for (second in others[likely]) {
        joined <- join(columns[[second]][rows], columns[[first]][rows])
        if (moves_with(x[rows], cbind(joined), turns)) return(TRUE)
      }
    }
  }
  FALSE
}

# For each column of `by`: whether it settles x, which changes direction at most `turns` times.
moves_with <- function(x, by, turns) {
  known <- which(!is.na(by))
  known <- known[order(col(by)[known], by[known])]
  column <- col(by)[known]
  step <- diff(x[row(by)[known]])
  moved <- diff(column) == 0 & abs(step) > 1e-9 * diff(range(x))
  tied <- column[-1][moved & by[known][-1] == by[known][-length(known)]]
  moving <- column[-1][moved]
  turned <- moving[-1][diff(moving) == 0 & diff(sign(step[moved])) != 0]
  count <- function(columns) tabulate(columns, ncol(by))
  count(column) >= nrow(by) / 2 & count(moving) > 0 & count(tied) == 0 & count(turned) <= turns
}
