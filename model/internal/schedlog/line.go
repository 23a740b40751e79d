package schedlog

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// line is a line of the log, taken apart.
type line struct {
	mark
	origin
	at     time.Time // zero if it has no time stamp; in year 0 if that has no year
	prefix string    // before the mark
	text   string    // from the mark on
}

func (l *line) afterMark() string { return l.text[len(l.words):] }

// origin is who wrote a line.
type origin struct {
	speaker
	source string // the name that a wrapper such as kubectl gives it, if any
	ranks  int    // how many DP ranks it speaks for, if it says
}

// speaker is one process of a server. What its lines do not name is Absent.
type speaker struct{ dp, tp, pp, pid int }

// named reports whether the lines name a rank. Dynamo's logger leaves them out.
func (s speaker) named() bool { return s.dp != Absent || s.tp != Absent || s.pp != Absent }

var (
	// stamp matches a time of day, after any date in figures.
	stamp = regexp.MustCompile(`(?:((?:\d{4}-)?\d\d-\d\d)[ T])?(\d\d:\d\d:\d\d(?:[.,]\d+)?)`)
	// wrapper finds the name that another program puts before a line, once the stamps are out of it.
	wrapper = regexp.MustCompile(strings.Join([]string{
		`^\[pod/[^\]]+\]`,              // kubectl logs --prefix
		`^[a-z][\w.]*-[\w.-]+ [\w-]+ `, // stern: a pod and its container
		`^\w[\w.@-]* +\|`,              // docker compose, docker service
		`\(\w+ pid=[^)]+\)`,            // Ray
		`^ *\d+: `,                     // srun --label
		`^[a-z][\w.-]*\d: `,            // pdsh, clush
		`^\[\d+,\d+\]<std`,             // mpirun --tag-output
	}, "|"))
	// syslog finds a host and a program, and then the id of the process. A server has several of those.
	syslog = regexp.MustCompile(`(\S+ [\w.-]+)\[(\d+)\]:`)
)

// parse takes apart a line in which m was found at that place.
func (r *reader) parse(text string, m mark, at int) line {
	// A progress bar that was never ended can make a prefix of any length.
	const longestPrefix = 1024
	l := line{mark: m, prefix: text[max(at-longestPrefix, 0):at], text: text[at:]}
	var rest string
	l.at, rest = cutStamps(l.prefix)

	known, ok := r.origins[rest]
	if !ok {
		if len(r.origins) >= maxProcesses {
			clear(r.origins)
		}
		known = r.originOf(rest)
		r.origins[rest] = known
	}
	l.origin = known
	return l
}

// cutStamps returns the last time in prefix, which is nearest to the server, and the prefix without any.
func cutStamps(prefix string) (at time.Time, rest string) {
	var kept strings.Builder
	from := 0
	for _, match := range stamp.FindAllStringSubmatchIndex(prefix, -1) {
		kept.WriteString(prefix[from:match[0]])
		from = match[1]
		if hasDate := match[2] >= 0; hasDate {
			text := prefix[match[2]:match[3]] + " " + prefix[match[4]:match[5]]
			if text[len("MM")] == '-' {
				text = "0000-" + text
			}
			at, _ = time.Parse(time.DateTime, text) // an impossible date is as none
		}
	}
	kept.WriteString(prefix[from:])
	return at, kept.String()
}

func (d *dialect) originOf(prefix string) (o origin) {
	o.speaker = speaker{
		dp: captured(d.dpRank, prefix), tp: captured(d.tpRank, prefix), pp: captured(d.ppRank, prefix),
		pid: captured(d.process, prefix),
	}
	o.ranks = max(captured(d.allRanks, prefix), 0)
	if o.pid != Absent {
		prefix = d.process.ReplaceAllString(prefix, "") // vLLM's own looks like Ray's
	}
	if match := syslog.FindStringSubmatch(prefix); match != nil {
		o.source = match[1]
		o.pid, _ = strconv.Atoi(match[2]) // the pattern takes only digits
	}
	o.source = cmp.Or(wrapper.FindString(prefix), o.source)
	return o
}

// captured returns the number that pattern, which may be nil, captures in text, or Absent.
func captured(pattern *regexp.Regexp, text string) int {
	if pattern == nil {
		return Absent
	}
	if match := pattern.FindStringSubmatch(text); match != nil {
		if number, ok := leadingNumber(match[1]); ok {
			return int(number)
		}
	}
	return Absent
}

// largestFigure is above any real one, and keeps sums of them from overflowing.
const largestFigure = 10 * textfile.MaxTokens

// leadingNumber reads the number that text starts with, and a percentage as a share.
func leadingNumber(text string) (float64, bool) {
	text = strings.TrimLeft(text, " ")
	rest := strings.TrimLeft(text, "0123456789.")
	digits := strings.TrimSuffix(text[:len(text)-len(rest)], ".") // a full stop
	number, err := strconv.ParseFloat(digits, 64)
	if strings.HasPrefix(rest, "%") {
		number /= 100
	}
	return number, err == nil && number <= largestFigure
}

// numberAfter returns the number that follows label in text, or 0. It may have commas between its thousands.
func numberAfter(text, label string) float64 {
	_, rest, _ := strings.Cut(text, label)
	word, _, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	if number, ok := leadingNumber(strings.ReplaceAll(word, ",", "")); ok {
		return number
	}
	return 0
}
