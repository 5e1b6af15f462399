# Prints a CSV of sinusoidal light curves with 30 to 229 points. Set their number with `-v count=N`.
BEGIN {
    print "id,time,mag,magerr"
    for (id = 1; id <= (count ? count : 200); id++)
        for (point = 0; point < 30 + id * 37 % 200; point++)
            printf "%d,%.3f,%.4f,0.02\n", id, 58000 + 2.7 * point, 17 + 0.4 * sin(point * (0.1 + id % 97 / 50))
}
