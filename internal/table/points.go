package table

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// pointReader follows what a point means in a table's times. In 1.250 it may mark thousands, and the
// cell that shows so may come any number of rows later.
type pointReader struct {
	commas, decimal bool // a time has had a decimal comma; one has had a point that must be decimal

	doubt       string // the first time that could be read both ways
	line        int
	column      Column
	inSubsecond bool // such a time was in a column of small units, where thousands are likely
}

// notePoint takes a time as it is written.
func (t *Table) notePoint(c Column, text string) {
	p := &t.points
	switch hasPoint := strings.Contains(text, "."); {
	case !hasPoint:
		p.commas = p.commas || strings.Contains(text, ",")
	case len(text)-strings.LastIndexByte(text, '.') != len(".000"):
		p.decimal = true
	case p.doubt != "" && p.decimal: // nothing more can be learnt
	case !grouped.MatchString(text):
		p.decimal = true
	case p.doubt == "":
		p.doubt, p.line, p.column = strings.Clone(text), t.Line(), c
		fallthrough
	default:
		p.inSubsecond = p.inSubsecond || c.unit < time.Second
	}
}

// settlePoints refuses a time such as 1.250 if the table's other cells, or its semicolons, speak for thousands.
func (t *Table) settlePoints() {
	p := &t.points
	onlySemicolonsTell := t.csv.Comma == ';' && !p.decimal && p.inSubsecond
	if p.doubt != "" && (p.commas || onlySemicolonsTell) {
		t.problems.Add(p.line, p.column.index, "%s %q is ambiguous: it %v", p.column.name, p.doubt, errAmbiguous)
	}
}

// Rounded reports whether a large number of units was written with too few digits to tell its seconds
// apart, as a spreadsheet writes 1.7E+09.
func Rounded(number string, unit time.Duration) bool {
	const largeExponent = 6 // below this, a round number may well be exact
	at := strings.IndexAny(number, "eE")
	if at < 0 {
		return false
	}
	exponent, _ := strconv.Atoi(number[at+1:]) // 0 for what is no number
	decimals := 0
	if mark := strings.IndexAny(number[:at], ".,"); mark >= 0 {
		decimals = at - mark - 1
	}
	return exponent >= largeExponent && math.Pow10(exponent-decimals)*unit.Seconds() > 1
}
