"""Every chosen number that moves an interval, a test or a warning: what it does, and where its value comes from.

"Simulation" means that it is the least cautious value with which the designs in tests/simulation hold their level.
"Convention" means a round number that was set by judgement, and not fitted.
"""

# When an interval cannot be trusted. All are conventions.

# A class with fewer rows than this, counted or effective, gives a variance that is little more than a guess.
FEWEST_ROWS = 5
# Weights are to blame only where the effective rows are under this share of the real ones.
HEAVY_WEIGHT_SHARE = 0.2
# A variance needs two clusters, and two unequal ones count as a little less than two.
FEWEST_CLUSTERS = 1.5
# Prices dominate a cost if their unevenness, exp(σ²/4) for a log-normal, exceeds the first of these, and one high
# price moves the cost by the second, in standard errors.
UNEVEN_PRICES, HIGH_PRICE = 1.5, 0.35

# A segment is the reference for others only with this many rows, and for a rate with this many in its denominator.
REFERENCE_ROWS, REFERENCE_TRIALS = 30, 10

# Binomial and Poisson intervals.

# Up to this many hits or misses, an exact bound replaces Wilson's (after Brown, Cai and DasGupta).
RARE_OUTCOMES = 10
# That exact bound may miss this many times its nominal share: 4% in place of 2.5%. Simulation.
EXACT_TAIL_FACTOR = 1.6

# Clusters.

# With g effective clusters the degrees of freedom are (g - 1)(1 + (g - 1) / this). Simulation.
CLUSTER_FREEDOM_SCALE = 20
# The largest leverage that a variance is corrected for, since 1 / (1 - h) has a pole. Convention.
MOST_LEVERAGE = 0.5
# The clusters of a rare class leave a rate such as precision at least these degrees of freedom. Simulation.
RARE_CLASS_FREEDOM = 4

# Unseen rows: the fraction of a badly predicted row that a sample is taken to lack. All are from simulation.

# A randomly ranked row in each class: for a smooth ranking metric, for one that picks a threshold, and in addition
# if all positives tie.
UNSEEN_RANKED, UNSEEN_AT_A_CUT, UNSEEN_IF_TIED = 0.1, 0.4, 0.5
# For a mean: a row like those that dominate its variance, or the same where some prices are gains.
UNSEEN_DOMINANT, UNSEEN_GAIN = 0.75, 2
# For a loss: a wrongly predicted row in each class.
UNSEEN_LOSS = 0.3
# For the Brier skill score: a row with the greatest possible loss.
UNSEEN_MISS = 0.3
# A false alarm that has the excess weight of a down-sampled negative.
UNSEEN_FALSE_ALARM = 0.5
# With a stated prevalence: a control that scores like a case, for one model and for a paired difference.
UNSEEN_MISPLACED, UNSEEN_MISPLACED_IF_PAIRED = 0.25, 0.3
# With estimated labels: a surprising label where labels are sparse.
UNSEEN_LABEL = 0.75
# In a band on a curve: the positives of a heavy stratum that shows none, by the rule of three at the usual level.
UNSEEN_IN_A_STRATUM = 3.5

# Ranking metrics and calibration fits. All are from simulation.

# If Kish's design effect exceeds the first, the upper bound of a top share reaches further by the second.
UNEVEN_WEIGHTS, TOP_SHARE_STRETCH = 1.5, 1.2
# If two positives tie with more than this chance, the upper bound at a required rate takes half its usual risk.
LARGE_TIES = 0.02
# Satterthwaite's degrees of freedom of a calibration fit are multiplied by this.
FIT_FREEDOM_FACTOR = 1.5

# Paired differences. All are from simulation.

# DeLong's z-test gives way to Student's t as the smaller class falls under this size.
LARGE_CLASS = 50
# An allowance under this share of the variance is left out.
NEGLIGIBLE_ALLOWANCE = 0.1
# Two models differ on the unseen rows up to this many times as much, in variance, as on those that were seen.
UNSEEN_DISAGREEMENT = 2
# The factor on the allowance for skewness near an end of the range.
SKEW_FACTOR = 3
# Another sample could have this many more rows of the class on which two models disagree.
FURTHER_ROWS = 4
# With many disagreements, this share is left of what Tango's constrained estimate adds to the variance.
LEAST_TANGO_SHARE = 0.25
# With fewer rows than this in a cell that an odds ratio divides by, a difference in it is all but unknown.
NEAR_A_POLE = 5

# Confident thresholds. Both are conventions.

# The fixed-sequence test starts at this many flagged rows, and again at twice as many, and so on.
FIRST_SEQUENCE_START = 50
# Any other rule is tested at this many thresholds, with Bonferroni's correction.
THRESHOLD_GRID = 100

# Calibration curves.

# A spline has three knots under this many rows, and four from there on. Convention.
ROWS_FOR_FOUR_KNOTS = 400
# Where the likelihood has no maximum, each knot gets this much of a row of either class. Convention.
PRIOR_ROWS = 0.25
# The curve that estimates labels has at most this many knots. Convention.
MOST_KNOTS = 12

# Estimated labels.

# A group gets its own curve with this many labels, of which the second number are expected in each class. Simulation.
ENOUGH_LABELS, ENOUGH_OF_A_CLASS = 30, 6
# It also does if its labels contradict the model's curve at the first p-value. At the second, a doubt is noted.
# Conventions.
CONTRADICTION, SUSPICION = 0.005, 0.05
# Labels reach as far beyond the last of them as this many took before it. By chance a gap is longer once in 2**10.
REACHING_LABELS = 10
# A metric is null if more than these shares of its sensitivity lie out of the labels' reach, or outside their range.
# Conventions.
UNREACHED_SHARE, OUTSIDE_SHARE = 0.05, 0.5
# With fewer labels than this bearing on a metric, its interval cannot be trusted. Convention.
FEWEST_BEARING_LABELS = 5
# Segments are compared within this many bands of the score. They get their own curves at this χ² on two degrees of
# freedom (p = 0.005), or if this share of the unlabelled rows is concentrated in some of them. Conventions.
STRATA_BANDS, STRATA_CHI_SQUARED, STRATA_SHARE = 20, 10.6, 0.05
# Another model's score chose the labels if, within this many bands of the own score, its rank correlates with having
# a label by this many standard errors, and by this much. Conventions.
RIVAL_BANDS, RIVAL_DEVIATE, RIVAL_CORRELATION = 100, 4, 0.05

# A numeric proxy is cut into bands of about this many labels, and into at most so many. A level with under the last
# number of labels, seen or expected, joins the commonest level. Conventions.
LABELS_IN_A_PROXY_BAND, MOST_PROXY_BANDS, FEWEST_PROXY_LABELS = 150, 10, 10

# Bias.

# Being dropped depends on the score or the label at this p-value, in each `by` group. Convention.
DROPPING_SIGNIFICANCE = 0.001
# A bias counts from this many standard errors. An interval that is off by less still covers about 93%.
NOTABLE_BIAS = 0.5
# A count is biased if the dropped rows are more than this share of the others. Convention.
NOTABLE_UNDERCOUNT = 0.01

# Centres. On the logit or the log, their standard deviation has a half-t prior with this scale (after Röver and
# others, 2021), and these degrees of freedom. Convention.
PRIOR_TAU, PRIOR_TAU_FREEDOM = 0.5, 4

# Lasting shifts.

# How the false alarms are shared between a step, a slide, and a spell that ended. Convention.
STEP_RISK, SLIDE_RISK, SPELL_RISK = 0.75, 0.125, 0.125
# A spell lasts at least this many periods, and at most this many of its possible ends are tried. Conventions.
SHORTEST_SPELL, MOST_SPELL_ENDS = 2, 60
# Up to this many shifts are sought at once, where the periods vary this many times more than by chance. Conventions.
MOST_SHIFTS_AT_ONCE, GROSS_SCATTER = 5, 4
# Under this p-value, those replace a likelier finding of fewer shifts. Convention.
SURE_SHIFTS = 0.001
# What periods vary beyond their sampling noise is taken to correlate this much with the period before. Convention.
AUTOCORRELATION = 0.5
# Two or three periods cannot show how much periods vary. On the arcsine scale they vary by at most this. Simulation.
MOST_PERIOD_VARIATION = 0.06

# Warnings that the task was misread. All are conventions.

# The rows that a score, or a hard decision, must match the label on. A sound rule can be right on a few.
FEWEST_MATCHING_SCORES, FEWEST_MATCHING_DECISIONS = 6, 30
# Chance reaches this many standard errors, on one side, once in 2,000 samples.
CLEAR_DEVIATE = 3.3
# A model ranks backwards under this AUC.
BACKWARDS_AUC = 0.45
# Scores look like a confidence if the share of positives falls short of their mean by this much.
NOTABLE_SHORTFALL = 0.02
