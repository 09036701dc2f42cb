# Draws the copies of a run, as summary.py lists them: gnuplot -c copies.gnuplot DATA IMAGE
set terminal svg size 860,620 font "sans-serif,13" background "white" noenhanced
set output ARG2
set multiplot
set border 1
set tics nomirror scale 0
set grid xtics linetype 1 linecolor "gray90"
set style fill solid noborder
set lmargin at screen 0.45
set xrange [0:1.8]
set xtics 0.2
set arrow from 1, graph 0 to 1, graph 1 nohead dashtype 2 front

set origin 0, 0.16
set size 1, 0.84
set yrange [11.6:-0.6]
set key at screen 0.98, 0.96
bar(row, slot) = row + 0.26 * slot
plot ARG1 index 0 using ($2 / 2):(bar($0, -1)):($2 / 2):(0.12) with boxxyerror linecolor "#009e73" title "strideguard", \
  "" index 0 using ($3 / 2):(bar($0, 0)):($3 / 2):(0.12):yticlabels(1) with boxxyerror linecolor "#0072b2" title "torch.compile", \
  "" index 0 using ($4 / 2):(bar($0, 1)):($4 / 2):(0.12) with boxxyerror linecolor "gray60" title "PyTorch eager"

set origin 0, 0
set size 1, 0.18
set yrange [-0.5:5.5]
set ytics ("57 permutations" 2.5)
set xlabel "speed, where a memcpy of the output is 1"
plot ARG1 index 1 using 1:(int($0) % 6) with points pointtype 7 pointsize 0.4 linecolor "#009e73" notitle
unset multiplot
