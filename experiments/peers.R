# The peers that are written in R. peers.py calls this with a task and the stems of some tables.
# Debian has r-bioc-limma, -sva, -edger, -deseq2 and -pcamethods; limpa is on Bioconductor.

fill <- list(
  pcamethods_bpca = function(y) pcaMethods::completeObs(pcaMethods::pca(y, "bpca", ncol(y) - 1)),
  limpa = function(y) limpa::dpcImpute(y, dpc = limpa::dpc(y), verbose = FALSE)$E,
  limpa_cn = function(y) limpa::dpcImpute(y, dpc = limpa::dpcCN(y), verbose = FALSE)$E
)

# A column of q-values for each peer, and below them the seconds that it took.
screen <- function(y, design, question) {
  counts <- !anyNA(y) && all(y == round(y))
  angle <- design$time * pi / 12
  models <- function(time) {
    null <- if (question == "difference") model.matrix(~time) else model.matrix(~1, design)
    other <- design$condition != design$condition[1]
    cbind(null, switch(question,
      change = model.matrix(~time)[, -1],
      difference = null * other,
      rhythm = cbind(cos(angle), sin(angle))
    ))
  }
  asked <- function(full) {
    if (question == "difference") (ncol(full) / 2 + 1):ncol(full) else 2:ncol(full)
  }
  by_limma <- function(full, hidden = FALSE) {
    tested <- asked(full)
    logs <- if (counts) cpm(calcNormFactors(DGEList(y)), log = TRUE) else y
    if (hidden) {
      found <- sva(logs[complete.cases(logs), ], full, full[, -tested, drop = FALSE])
      if (found$n.sv > 0) full <- cbind(full, found$sv)
    }
    fit <- lmFit(if (counts) voom(calcNormFactors(DGEList(y)), full) else y, full)
    topTable(eBayes(fit, trend = !counts, robust = TRUE), tested, Inf, sort.by = "none")$P.Value
  }
  full <- unname(models(factor(design$time)))
  peers <- list(limma = function() by_limma(full), limma_sva = function() by_limma(full, TRUE))
  if (question != "rhythm") {
    peers$limma_spline <- function() by_limma(models(splines::ns(rank(design$time), 3)))
  }
  if (counts) {
    peers$edger <- function() {
      fitted <- glmQLFit(estimateDisp(calcNormFactors(DGEList(y)), full), full)
      glmQLFTest(fitted, asked(full))$table$PValue
    }
    peers$deseq2 <- function() {
      colnames(full) <- paste0("x", seq_len(ncol(full)))
      table <- DESeqDataSetFromMatrix(unname(y), design, full)
      reduced <- full[, -asked(full), drop = FALSE]
      results(DESeq(table, "LRT", full = full, reduced = reduced, quiet = TRUE))$pvalue
    }
  }
  sapply(peers, function(peer) {
    seconds <- system.time(p <- peer())[["elapsed"]]
    c(p.adjust(p, "BH"), seconds)
  })
}

given <- commandArgs(trailingOnly = TRUE)
task <- given[1]
set.seed(0)
if (is.null(fill[[task]])) {
  for (name in c("limma", "sva", "edgeR", "DESeq2")) suppressMessages(library(name, character.only = TRUE))
}
for (stem in given[-1]) {
  y <- as.matrix(read.table(paste0(stem, ".values"), na.strings = "nan"))
  design <- read.csv(paste0(stem, ".design"), colClasses = c(condition = "character"))
  answer <- suppressWarnings(suppressMessages(
    if (is.null(fill[[task]])) screen(y, design, task) else fill[[task]](y)
  ))
  write.csv(answer, paste0(stem, ".answer"), row.names = FALSE)
}
