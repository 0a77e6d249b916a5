# Seconds that each peer takes for one table, not counting loading. screening.py calls this.
# It needs Debian's r-bioc-limma, r-bioc-sva, r-bioc-edger, r-bioc-deseq2 and r-cran-statmod.
given <- commandArgs(trailingOnly = TRUE)
suppressMessages(for (name in c("limma", "sva", "edgeR", "DESeq2")) library(name, character.only = TRUE))
values <- as.matrix(read.table(file.path(given[1], "values.txt")))
design <- read.csv(file.path(given[1], "design.csv"))
time <- factor(design$time)
angle <- design$time * pi / 12
null <- if (given[2] == "difference") model.matrix(~time) else model.matrix(~1, design)
full <- switch(given[2],
  change = model.matrix(~time),
  difference = model.matrix(~ time + time:design$condition),
  rhythm = model.matrix(~ cos(angle) + sin(angle))
)
asked <- (ncol(null) + 1):ncol(full)

timed <- function(name, work) {
  seconds <- system.time(capture.output(suppressMessages(work)))[["elapsed"]]
  cat(name, " ", seconds, "\n", sep = "")
}
if (given[3] == "log") {
  timed("limma_sva", {
    fit <- lmFit(values, cbind(full, sva(values, full, null)$sv))
    topTable(eBayes(fit, trend = TRUE, robust = TRUE), asked)
  })
} else {
  timed("edger", {
    counts <- estimateDisp(calcNormFactors(DGEList(values)), full)
    glmQLFTest(glmQLFit(counts, full), asked)
  })
  timed("deseq2", {
    counts <- DESeqDataSetFromMatrix(unname(values), design, full)
    results(DESeq(counts, "LRT", full = full, reduced = null, quiet = TRUE))
  })
}
