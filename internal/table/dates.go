package table

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxSpan bounds the time from a file's first request to its last.
const MaxSpan = 5 * 365 * 24 * time.Hour

// The forms of a moment, as messages call them.
const (
	aNumber    = "a number"
	aDate      = "a date"
	aTimeOfDay = "a time of day"
)

const (
	// A date outside these years is a slip, and may not fit a Duration.
	firstYear, lastYear = 1970, 2100
	// pastMidnight is how much earlier than the first row a time of day must be to belong to the next day.
	pastMidnight = 12 * time.Hour
)

// ErrRounded completes a sentence about a number of which Rounded is true.
var ErrRounded = errors.New("has lost its last digits, as when a spreadsheet saves a large number in scientific " +
	"notation; format the column as a number, and export it again from the original")

var (
	errNoDate   = errors.New("is neither seconds nor a date and time such as 2025-03-31 14:05:09.25")
	errCutShort = errors.New("is cut short, as spreadsheets do when they save; " +
		"format the column as yyyy-mm-dd hh:mm:ss.000")

	// A date, a time of day with seconds, and what follows: AM or PM, and a zone.
	dateTime = regexp.MustCompile(
		`^(?:(.*?)(?:,? +(?:@ +|AT +)?|T|_|:))?(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?) *([AP]M)? *(.*)$`)
	numericDate = regexp.MustCompile(`^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)$`)
	noSeconds   = regexp.MustCompile(`(^| |T)\d{1,2}:\d\d([.,]\d+)?( *[AP]M)?$`)

	// plainDate drops an access log's brackets, and the odd spaces that browsers and Java put before PM.
	plainDate = strings.NewReplacer(
		"\u202f", " ", "\u00a0", " ", "\u2009", " ", "[", "", "]", "", "A.M.", "AM", "P.M.", "PM")
	utcNames = strings.NewReplacer("UTC", "", "GMT", "", "Z", "")

	// dateLayouts are those in which the order of day and month is certain.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
		"2.1.2006", "2.1.06",
		"2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2/Jan/2006", "2 January 2006", "Mon, 2 Jan 2006", "Mon Jan 2 2006",
		"Jan 2, 2006", "Jan 2 2006", "January 2, 2006",
	}
)

// Moment reads an arrival, as seconds on any clock or as a date and time. Only
// the differences between a column's moments mean anything.
func (t *Table) Moment(c Column) time.Duration {
	at, kind, err := t.moment(c)
	if err == nil && t.dates.kind == "" {
		t.dates.kind, t.dates.first = kind, at
	}
	switch {
	case err != nil:
		t.bad(c, err.Error())
	case kind != t.dates.kind:
		t.bad(c, "is "+kind+", but the first row has "+t.dates.kind+"; use one form throughout")
	case (at - t.dates.first).Abs() > MaxSpan:
		t.bad(c, "is more than 5 years from the first row; check its unit")
	case kind == aTimeOfDay && at < t.dates.first-pastMidnight:
		t.bad(c, "seems to have passed midnight; add the date to each row")
	default:
		return at
	}
	return t.dates.first
}

// moment reads a cell by itself, and says which form it has.
func (t *Table) moment(c Column) (at time.Duration, kind string, err error) {
	if text := t.Text(c); strings.Contains(text, ":") {
		return t.dates.read(plainDate.Replace(strings.ToUpper(text)))
	}
	at, err = t.seconds(c)
	switch {
	case Rounded(t.Text(c), c.unit):
		err = ErrRounded
	case errors.Is(err, strconv.ErrRange):
		err = errors.New("is out of range; for a smaller unit, name the column arrival_ms, arrival_us or arrival_ns")
	case err != nil && !errors.Is(err, errAmbiguous):
		err = errNoDate
	}
	return at, aNumber, err
}

// Date reads a moment that has to be a date and time. A number there is most
// likely a spreadsheet's count of days, which would pass for seconds.
func (t *Table) Date(c Column) time.Duration {
	if !strings.Contains(t.Text(c), ":") {
		t.bad(c, "is not a date and time such as 2025-03-31 14:05:09.25; "+
			"for seconds, name the columns arrival_s,input_tokens,output_tokens")
		return t.dates.first
	}
	return t.Moment(c)
}

// dateReader remembers what earlier rows have shown about a column's dates.
type dateReader struct {
	kind  string // of the first row
	first time.Duration

	text     string // the latest date and its value, since thousands of rows share one
	day      time.Duration
	order    string // the layout that an unambiguous date has proved
	unproved string // a date that was read month first without proof
}

// read takes a date and time, or a time of day, in upper case.
func (d *dateReader) read(text string) (at time.Duration, kind string, err error) {
	m := dateTime.FindStringSubmatch(text)
	if m == nil && noSeconds.MatchString(text) {
		return 0, "", errCutShort
	} else if m == nil {
		return 0, "", errNoDate
	}
	date, zone := m[1], m[6]
	clock, clockOK := timeOfDay(m[2], m[3], m[4], m[5])
	offset, zoneOK := zoneOffset(zone)
	if !clockOK || !zoneOK {
		return 0, "", errNoDate
	}
	if date == "" {
		return clock - offset, aTimeOfDay, nil
	}
	midnight, err := d.midnight(date)
	return midnight + clock - offset, aDate, err
}

// timeOfDay takes digits that dateTime has matched, and AM, PM or nothing.
func timeOfDay(hours, minutes, seconds, half string) (_ time.Duration, ok bool) {
	hour, _ := strconv.Atoi(hours)
	minute, _ := strconv.Atoi(minutes)
	second, _ := Scale(strings.Replace(seconds, ",", ".", 1), time.Second)
	ok = hour < 24 && minute < 60 && second < 61*time.Second // there are leap seconds
	if half != "" {
		ok = ok && hour <= 12
		hour %= 12
	}
	if half == "PM" {
		hour += 12
	}
	return time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute + second, ok
}

// midnight returns the start of a date, counted from 1970.
func (d *dateReader) midnight(date string) (time.Duration, error) {
	if date == d.text {
		return d.day, nil
	}
	day, err := d.parseDay(date)
	if err != nil {
		return 0, err
	}
	if day.Year() < firstYear || day.Year() > lastYear {
		return 0, errNoDate
	}
	d.text, d.day = date, time.Duration(day.UnixNano())
	return d.day, nil
}

func zoneOffset(zone string) (time.Duration, bool) {
	zone = strings.TrimSpace(utcNames.Replace(zone))
	if zone == "" {
		return 0, true
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, zone); err == nil {
			_, seconds := t.Zone()
			return time.Duration(seconds) * time.Second, true
		}
	}
	return 0, false
}

func (d *dateReader) parseDay(text string) (time.Time, error) {
	if m := numericDate.FindStringSubmatch(text); m != nil {
		year := m[3]
		if len(year) == 2 {
			year = "20" + year
		}
		return d.parseEitherOrder(m[1] + "/" + m[2] + "/" + year)
	}
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	return time.Time{}, errNoDate
}

// parseEitherOrder reads 3/4/2025. The order does not matter while all rows
// have the same date, and is never guessed when it does.
func (d *dateReader) parseEitherOrder(text string) (time.Time, error) {
	const monthFirst, dayFirst = "1/2/2006", "2/1/2006"
	asMonthFirst, monthErr := time.Parse(monthFirst, text)
	_, dayErr := time.Parse(dayFirst, text)
	onlyDateSoFar := d.text == "" || text == d.unproved
	switch {
	case monthErr != nil && dayErr != nil:
		return time.Time{}, errNoDate
	case d.order != "": // an earlier row has settled it
	case dayErr != nil:
		d.order = monthFirst
	case monthErr != nil && d.unproved == "": // or earlier rows were read the other way
		d.order = dayFirst
	case monthErr == nil && onlyDateSoFar:
		d.unproved = text
		return asMonthFirst, nil
	}
	if day, err := time.Parse(d.order, text); err == nil {
		return day, nil
	}
	return time.Time{}, errors.New("could have the day or the month first; write dates as 2025-03-31")
}
