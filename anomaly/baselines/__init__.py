"""The four methods of the MVTec AD paper (Bergmann et al. 2019) that Table 14 compares with."""
