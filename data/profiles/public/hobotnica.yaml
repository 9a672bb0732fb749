# Small public data sets, as laid out under METHNB_DATA. Run with --params and `-p folder $METHNB_DATA`.
replicates: 0
contrasts:
  - {name: liver carcinoma, betas: cohorts/liver_three_groups.tsv, control: Normal, case: HCCHCV}
  - {name: liver cirrhosis, betas: cohorts/liver_three_groups.tsv, control: Normal, case: CirrHCV}
  - {name: colon tumour, betas: cohorts/dmtest_coad_beta.RData, samples: cohorts/dmtest_coad_covariate.RData, phenotype: group, control: 0, case: 1}
  - {name: preeclampsia, betas: cohorts/plBetas.rda, samples: cohorts/plPhenoData.rda, control: normal/healthy, case: preeclampsia}
  - {name: DMseg example, betas: cohorts/dmseg_beta.csv, samples: cohorts/dmseg_samples.csv, control: control, case: case}
  - {name: rheumatoid arthritis, betas: "cohorts/RA_100samples.RData:Y_raw", samples: "cohorts/RA_100samples.RData:Pheno", phenotype: disease, control: 0, case: 1}
  - {name: prenatal cortex, example: cortex, control: prenatal, case: adult}
  - {name: promyelocytic leukaemia, platform: rrbs, table: counts/schoofs2013_apl_meth.tsv.gz, total: counts/schoofs2013_apl_total.tsv.gz, samples: counts/schoofs2013_apl_samples.tsv.gz, control: control, case: APL}
  - {name: DSS example by cell, platform: rrbs, table: counts/dss_rrbs_meth.tsv.gz, total: counts/dss_rrbs_total.tsv.gz, samples: counts/dss_rrbs_samples.tsv.gz, control: rN, case: aN}
  - {name: DSS example by lupus, platform: rrbs, table: counts/dss_rrbs_meth.tsv.gz, total: counts/dss_rrbs_total.tsv.gz, samples: counts/dss_rrbs_samples.tsv.gz, control: HC, case: SLE}
  - {name: survival, platform: rrbs, table: counts/survival_counts.tsv, samples: counts/survival_counts.grp.csv, phenotype: survival, control: 1, case: 2}
  - {name: myeloid leukaemia, platform: rrbs, counts: counts/aml_errbs, control: NBM, case: AML}
  - {name: IDH2-mutant leukaemia, platform: rrbs, counts: counts/idh2_cpg_report, control: NBM, case: IDH2mut, max_coverage: 100000}
