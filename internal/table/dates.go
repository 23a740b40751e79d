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

var (
	errNoDate = errors.New("is neither seconds nor a date and time such as 2025-03-31 14:05:09.25")

	// A date, a time of day with seconds, and what follows: AM or PM, and a zone.
	dateTime    = regexp.MustCompile(`^(?:(.*?)(?:,? +|T|_))?(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?) *([AP]M)? *(.*)$`)
	numericDate = regexp.MustCompile(`^(\d{1,2})([/-])(\d{1,2})[/-](\d{4}|\d\d)$`)
	noSeconds   = regexp.MustCompile(`(^| |T)\d{1,2}:\d\d([.,]\d+)?( *[AP]M)?$`)

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2.1.2006", "2.1.06", "2 Jan 2006", "2-Jan-2006", "2-Jan-06",
		"2/Jan/2006", "2 January 2006", "Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "Mon, 2 Jan 2006",
	}
)

// Moment reads an arrival, as seconds on any clock or as a date and time. Only
// the differences between a column's moments mean anything.
func (t *Table) Moment(c Column) time.Duration {
	var at time.Duration
	var err error
	kind := "a number"
	if text := t.Text(c); strings.Contains(text, ":") {
		at, kind, err = t.dates.read(strings.ToUpper(text))
	} else if at, err = t.seconds(c); errors.Is(err, strconv.ErrRange) {
		err = errors.New("is out of range; for milliseconds, name the column arrival_ms")
	} else if err != nil && !errors.Is(err, errAmbiguous) {
		err = errNoDate
	}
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
	case kind == timeOfDay && at < t.dates.first-12*time.Hour:
		t.bad(c, "seems to have passed midnight; add the date to each row")
	default:
		return at
	}
	return t.dates.first
}

// Date reads a moment that has to be a date and time. A number there is most
// likely a spreadsheet's count of days, which would pass for seconds.
func (t *Table) Date(c Column) time.Duration {
	if !strings.Contains(t.Text(c), ":") {
		t.bad(c, "is not a date and time such as 2025-03-31 14:05:09.25; for seconds, name the columns arrival_s,input_tokens,output_tokens")
		return t.dates.first
	}
	return t.Moment(c)
}

const timeOfDay = "a time of day"

// dateReader remembers what earlier rows have shown about a column's dates.
type dateReader struct {
	kind  string
	first time.Duration

	text     string // the latest date and its value, since thousands of rows share one
	day      time.Duration
	order    string // the layout that an unambiguous date has proved
	unproved string // a date that was read month first without proof
}

func (d *dateReader) read(text string) (at time.Duration, kind string, err error) {
	m := dateTime.FindStringSubmatch(text)
	if m == nil {
		if noSeconds.MatchString(text) {
			return 0, "", errors.New("is cut short, as spreadsheets do when they save; format the column as yyyy-mm-dd hh:mm:ss.000")
		}
		return 0, "", errNoDate
	}
	hour, _ := strconv.Atoi(m[2])
	minute, _ := strconv.Atoi(m[3])
	second, _ := Scale(strings.Replace(m[4], ",", ".", 1), time.Second)
	offset, ok := zoneOffset(m[6])
	if !ok || hour > 23 || minute > 59 || second >= 61*time.Second || m[5] != "" && hour > 12 {
		return 0, "", errNoDate
	}
	if m[5] != "" {
		if hour %= 12; m[5] == "PM" {
			hour += 12
		}
	}
	at = time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute + second - offset
	if m[1] == "" {
		return at, timeOfDay, nil
	}
	if m[1] != d.text {
		day, err := d.parseDay(m[1])
		if err != nil {
			return 0, "", err
		}
		if day.Year() < 1970 || day.Year() > 2100 {
			return 0, "", errNoDate
		}
		d.text, d.day = m[1], time.Duration(day.UnixNano())
	}
	return d.day + at, "a date", nil
}

func zoneOffset(zone string) (time.Duration, bool) {
	zone = strings.TrimSpace(strings.NewReplacer("UTC", "", "GMT", "", "Z", "").Replace(zone))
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
		if len(m[4]) == 2 {
			m[4] = "20" + m[4]
		}
		return d.parseEitherOrder(m[1] + "/" + m[3] + "/" + m[4])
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
	us, usErr := time.Parse(monthFirst, text)
	_, euErr := time.Parse(dayFirst, text)
	switch {
	case usErr != nil && euErr != nil:
		return us, errNoDate
	case d.order == "" && euErr != nil:
		d.order = monthFirst
	case d.order == "" && usErr != nil && d.unproved == "":
		d.order = dayFirst
	case d.order == "" && usErr == nil && (d.text == "" || text == d.unproved):
		d.unproved = text
		return us, nil
	}
	if day, err := time.Parse(d.order, text); err == nil {
		return day, nil
	}
	return us, errors.New("could have the day or the month first; write dates as 2025-03-31")
}
