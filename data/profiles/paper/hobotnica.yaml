# The 22 contrasts of Budkina et al. (2023), with the lengths of their published signatures.
# Arrays come from GEO, labelled as the paper's scripts found them. Sequencing needs aligned reads: set `folder` to one
# with a subfolder of coverage files and a samples.csv for each series (docs/differential.md).
as_published: true
skip_failed: true
replicates: 10
n_sites: 60000
examples: [GSE178216 oral carcinoma, GSE150592 systemic sclerosis]
contrasts:
  - name: GSE210301 IMR90, cortisol
    geo: GSE210301
    control: vehicle
    case: cortisol
    published: {limma: 49742, welch: 49467, dmpfinder: 49721, dmpfinder_shrink: 49735}
  - name: GSE210301 IMR90, relacorilant
    geo: GSE210301
    control: vehicle
    case: relacorilant
    published: {limma: 77908, welch: 70887, dmpfinder: 77990, dmpfinder_shrink: 78359}
  - name: GSE210301 IMR90, both drugs
    geo: GSE210301
    control: vehicle
    case: cortisol and relacorilant
    published: {limma: 57960, welch: 57157, dmpfinder: 57920, dmpfinder_shrink: 57949}
  - name: GSE175458 pulmonary fibrosis
    geo: GSE175458
    phenotype: case_control_status
    control: control
    case: case
    published: {limma: 1393, welch: 1393, dmpfinder: 1393, dmpfinder_shrink: 1393}
  - name: GSE175399 thyroid eye disease
    geo: GSE175399
    control: normal
    case: thyroid-associated ophthalmopathy
    published: {limma: 8887, welch: 856, dmpfinder: 6855, dmpfinder_shrink: 9113}
  - name: GSE210484 Arboleda-Tham syndrome
    geo: GSE210484
    control: CONTROL
    case: Arboleda-Tham syndrome (ARTHS)
    published: {limma: 7328, welch: 2613, dmpfinder: 6671, dmpfinder_shrink: 7434}
  - name: GSE196007 systemic sclerosis
    geo: GSE196007
    control: Control
    case: Systemic sclerosis (SSc)
    published: {limma: 3, welch: 1, dmpfinder: 2, dmpfinder_shrink: 9}
  - name: GSE156994 sporadic CJD
    geo: GSE156994
    control: CTRL
    case: sCJD
  - name: GSE157341 liver carcinoma
    geo: GSE157341
    control: non-tumor liver tissue
    case: hepatocellular carcinoma
    published: {limma: 0, welch: 7, dmpfinder: 0, dmpfinder_shrink: 0}
  - name: GSE101764 colorectal cancer
    geo: GSE101764
    control: mucosa
    case: tumor
  - name: GSE85845 lung adenocarcinoma
    geo: GSE85845
    control: non-tumor
    case: lung adenocarcinoma
  - name: GSE156669 oral submucous fibrosis
    geo: GSE156669
    control: normal buccal mucosa
    case: Oral Submucous fibrosis
    published: {limma: 8843, welch: 4123, dmpfinder: 9542, dmpfinder_shrink: 9641}
  - name: GSE178218 laryngeal carcinoma
    geo: GSE178218
    control: adjacent non-tumor
    case: tumor
    published: {limma: 49465, welch: 57266, dmpfinder: 55542, dmpfinder_shrink: 55679}
  - name: GSE178216 oral carcinoma
    geo: GSE178216
    control: adjacent non-tumor
    case: tumor
    published: {limma: 38878, welch: 51401, dmpfinder: 41965, dmpfinder_shrink: 43487}
  - name: GSE178212 oesophageal carcinoma
    geo: GSE178212
    control: adjacent non-tumor
    case: tumor
    published: {limma: 54154, welch: 54206, dmpfinder: 54222, dmpfinder_shrink: 54222}
  - name: GSE157272 prostate cancer
    geo: GSE157272
    control: benign prostate tissue
    case: agressive prostate cancer tissue
    published: {limma: 57556, welch: 36462, dmpfinder: 58184, dmpfinder_shrink: 59597}
  - name: GSE149608 oesophageal carcinoma  # 10 controls, 10 tumours
    platform: wgbs
    counts: GSE149608
    samples: GSE149608/samples.csv
    control: control
    case: case
  - name: GSE138598 type 2 diabetes  # sperm: 9 controls, 8 cases
    platform: wgbs
    counts: GSE138598
    samples: GSE138598/samples.csv
    control: control
    case: case
    published: {methylsig: 0, dss: 4782, dss_smooth: 10214, radmeth: 31727, methylkit_plain: 15227, methylkit: 18, hmmdm: 518, bsmooth: 40478}
  - name: GSE119980 Rett syndrome  # cortex: 6 controls, 6 cases
    platform: wgbs
    counts: GSE119980
    samples: GSE119980/samples.csv
    control: control
    case: case
    published: {methylsig: 0, dss: 57, dss_smooth: 650, radmeth: 52, methylkit_plain: 23, methylkit: 1, hmmdm: 2, bsmooth: 1151}
  - name: GSE150592 systemic sclerosis  # fibroblasts: 15 controls, 15 cases
    platform: rrbs
    counts: GSE150592
    samples: GSE150592/samples.csv
    control: control
    case: case
    published: {methylsig: 0, dss: 445, dss_smooth: 27759, radmeth: 18267, methylkit_plain: 44, methylkit: 4, hmmdm: 59}
  - name: GSE148060 HbA1c  # sural nerve: 32 controls (lowest HbA1c), 21 cases (highest)
    platform: rrbs
    counts: GSE148060
    samples: GSE148060/samples.csv
    control: control
    case: case
    published: {methylsig: 0, dss: 12448, dss_smooth: 6860, radmeth: 662, methylkit_plain: 511, methylkit: 1, hmmdm: 98}
  - name: GSE103886 STAT5 knockout  # mouse liver: 11 controls, 12 cases
    platform: rrbs
    counts: GSE103886
    samples: GSE103886/samples.csv
    control: control
    case: case
    published: {methylsig: 202, dss: 691, dss_smooth: 2945, radmeth: 3670, methylkit_plain: 1510, methylkit: 561, hmmdm: 155}
