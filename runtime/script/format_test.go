package script_test

import "testing"

func TestPercentFormatsAsInPython(t *testing.T) {
	expectOutputs(t, map[string]string{
		`print("%.2f" % 2.675, "%.1f%%" % 50, "%.2f" % Decimal("1.5"))`:      "2.67 50.0% 1.50",
		`print("|%5d|%-5d|%05d|%+d|%x|%c" % (1, 2, -3, 4, 255, 65))`:         "|    1|2    |-0003|+4|ff|A",
		`print("%d %i %e %g" % (2.9, Decimal("-7.5"), 1500, 0.5))`:           "2 -7 1.500000e+03 0.5",
		`print("|%5s|%-3s|%.2s|%s|%r" % ("é", "b", "xyz", 1500000.0, [1]))`:  "|    é|b  |xy|1500000.0|[1]",
		`print("%(a)s %(n)03d" % {"a": None, "n": 7}, "%s" % [1, 2], 7 % 4)`: "None 007 [1, 2] 3",
		`"%s %s" % 1`:   "f:1:9: not enough arguments for format string",
		`"%s" % (1, 2)`: "f:1:6: too many arguments for format string",
		`"%.2f" % "x"`:  "f:1:8: format %.2f does not fit string: it is for a number",
		`"%(a)s" % {}`:  "f:1:9: format %(a) needs a dict with that key",
		`"5%" % ()`:     `f:1:6: "%" does not start a format such as %s or %.2f; write %% for a percent sign`,
	})
}

func TestTextMethodsFormatAsInPython(t *testing.T) {
	expectOutputs(t, map[string]string{
		`print("{:.2f} {:,} {{{}}} {x:>{w}}".format(1.5, 12345, "a", x="b", w=3))`:      "1.50 12,345 {a}   b",
		`print("{1}{0!r:>4} {2:%Y}".format(1, "a", date(2024, 1, 2)), format(1, "02"))`: "a   1 2024 01",
		`print("-7".zfill(4), "é".ljust(3, ".") + "b".rjust(2), "long".zfill(2))`:       "-007 é.. b long",
		`"{} {}".format(1)`:  "f:1:9: format: there is no argument for field 1",
		`"{} {0}".format(1)`: "f:1:10: format: number every field or none",
		`"{a}".format(b=1)`:  `f:1:7: format: there is no argument named "a"`,
		`"a}".format()`:      "f:1:6: format: want {}, {name} or {name:format}; write {{ or }} for a brace",
		`[].format()`:        "f:1:3: list has no .format field or method",
	})
}
