package importer

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/internal/benchtool"
)

// value is a part of the current object. Its readers return 0 for what is
// missing or null, and report anything else that is wrong.
//
// One object may be a gigabyte. So once the source's context has ended, every
// value looks empty, which brings any reader to a quick end.
type value struct {
	gjson.Result
	source *source
	name   string
}

// get returns the first of the dotted paths that has a value, in any letter case.
func (v value) get(paths ...string) value {
	found, name := benchtool.Find(v.source.ctx, v.Result, paths...)
	return value{found, v.source, name}
}

func (v value) given() bool { return v.Type != gjson.Null }

// maxListItems bounds the memory of a list, in which two bytes of text may become a hundred.
const maxListItems = 2_000_000

func (v value) list() (items []value) {
	if !v.IsArray() {
		if v.given() {
			v.problem("%s must be a list", v.name)
		}
		return nil
	}
	v.ForEach(func(_, item gjson.Result) bool {
		if len(items) == maxListItems {
			v.problem("%s has more entries than the limit of %d; write the requests as a table", v.name, maxListItems)
			items = nil
			return false
		}
		items = append(items, value{item, v.source, v.name})
		return v.source.ctx.Err() == nil
	})
	return items
}

// fullList is for a list of times, where a gap would pass for a time of 0.
func (v value) fullList() []value {
	items := v.list()
	for _, item := range items {
		if !item.given() {
			item.problem("%s has a null or NaN among its times", v.name)
		}
	}
	return items
}

func (v value) problem(format string, args ...any) {
	v.source.objects.Problem(v.Index, format, args...)
}

func (v value) required() value {
	if !v.given() {
		v.problem("%s is missing", v.name)
	}
	return v
}

// digits returns a number as it is written, without the quotes that some converters put around it.
func (v value) digits() string { return strings.Trim(v.Raw, `"`) }

func (v value) count() int {
	if !v.given() {
		return 0
	}
	n, err := strconv.ParseFloat(v.digits(), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > textfile.MaxTokens {
		v.problem("%s is %.40s; it must be a whole number from 0 to %d", v.name, v.Raw, textfile.MaxTokens)
		return 0
	}
	return int(n)
}

// cached reads a count of cached tokens, where none is not the same as 0.
func (v value) cached() int {
	if !v.given() {
		return -1
	}
	return v.count()
}

// moment reads a time on the file's clock.
func (v value) moment(unit time.Duration) time.Duration {
	if !v.given() {
		return 0
	}
	d, ok := table.Scale(v.digits(), unit)
	if !ok || d < 0 {
		v.problem("%s is %.40s; it must be a number of %s, from 0 up to 146 years; check its unit",
			v.name, v.Raw, strings.TrimPrefix(unit.String(), "1"))
		return 0
	}
	return d
}

// since reads a moment, and returns how long after start it came.
func (v value) since(start, unit time.Duration) time.Duration {
	at := v.moment(unit)
	if at == 0 {
		return 0
	}
	if at < start || at-start > table.MaxLatency {
		v.problem("%s is %.40s, which is not within 30 days after the request's start", v.name, v.Raw)
		return 0
	}
	return at - start
}

func (v value) latency(unit time.Duration) time.Duration { return v.since(0, unit) }
