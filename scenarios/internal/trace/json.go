package trace

import (
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// object is a Mooncake or Bailian request, or a WEKA session, sub-agent or request.
type object struct {
	offset                      int
	time, input, output, blocks field
	chat, parent, session       field // what joins the turns of a conversation
	requests, blockSize, scope  field // WEKA's
}

// field is a value as it is written, and where. A null one is missing.
type field struct {
	raw    string
	offset int
}

func (f field) missing() bool { return f.raw == "" }

// text drops the quotes that some converters put around numbers.
func (f field) text() string { return strings.Trim(f.raw, `"`) }

// field returns where the value of a key goes, or nil if it is of no use.
func (o *object) field(key string) *field {
	switch strings.ToLower(key) {
	case "timestamp", "t":
		return &o.time
	case "input_length", "in", "input_tokens", "prompt_tokens":
		return &o.input
	case "output_length", "out", "output_tokens", "completion_tokens":
		return &o.output
	case "hash_ids":
		return &o.blocks
	case "chat_id":
		return &o.chat
	case "parent_chat_id":
		return &o.parent
	case "session_id":
		return &o.session
	case "requests":
		return &o.requests
	case "block_size":
		return &o.blockSize
	case "hash_id_scope":
		return &o.scope
	}
	return nil
}

// objectOf picks the fields out in one pass. That is several times quicker than
// encoding/json, and reading is much of what predicting a trace costs.
func objectOf(value gjson.Result) object {
	o := object{offset: value.Index}
	value.ForEach(func(key, member gjson.Result) bool {
		if f := o.field(key.Str); f != nil && member.Type != gjson.Null {
			*f = field{member.Raw, member.Index}
		}
		return true
	})
	return o
}

// jsonReader reads one file's objects.
type jsonReader struct {
	*reader
	objects *jsonfile.Objects
}

func (r *reader) readJSON(objects *jsonfile.Objects) {
	j := jsonReader{r, objects}
	for objects.Next() {
		o := objectOf(objects.Value())
		format := j.formatOf(&o)
		if format == "" {
			objects.Problem(0, "the format is not known: a JSON trace has timestamp, input_length and output_length "+
				"on each line, or is a WEKA session with requests; for a benchmark's results, use spillway import")
			return
		}
		if !r.accept(format, objects.Line) {
			return
		}
		if format == weka {
			j.addSession(&o)
		} else {
			j.addLine(&o)
		}
	}
}

// formatOf tells the two line formats apart by Bailian's chat ids. A copy
// without them can only be named by the scenario.
func (j jsonReader) formatOf(o *object) string {
	switch {
	case !o.requests.missing():
		return weka
	case o.time.missing() && o.input.missing() && o.output.missing():
		return ""
	case j.Format == bailian || j.Format == mooncake:
		return j.Format
	case o.chat.text() != "" || o.parent.text() != "":
		return bailian
	}
	return mooncake
}

// addLine adds a Mooncake or Bailian request.
func (j jsonReader) addLine(o *object) {
	unit, session := time.Millisecond, j.session(o.session.text())
	if j.format == bailian {
		unit, session = time.Second, j.bailianSession(o)
	}
	j.add(row{
		at:      j.moment(o, "timestamp", unit),
		input:   j.count(o, "input_length", o.input, 1),
		output:  j.count(o, "output_length", o.output, 0),
		session: session,
		blocks:  j.blocks(o),
	})
}

// bailianSession follows a turn to the one before it. A first turn names -1.
func (j jsonReader) bailianSession(o *object) int {
	chat, parent := o.chat.text(), o.parent.text()
	if parent == "" || parent == "-1" {
		return j.session(chat)
	}
	session := j.session(parent)
	j.sessions[strings.Clone(chat)] = session
	return session
}

// count reads a field of o that must be a whole number, and returns least if it is not.
func (j jsonReader) count(o *object, name string, f field, least int) int {
	n, err := units.ParseCount(f.text())
	switch {
	case f.text() == "":
		j.objects.Problem(o.offset, "%s is missing, null or NaN", name)
	case err != nil || n < least || n > textfile.MaxTokens:
		j.objects.Problem(f.offset, "%s is %.40q; it must be a whole number from %d to %s",
			name, f.text(), least, units.Count(textfile.MaxTokens))
	default:
		return n
	}
	return least
}

// moment reads the time of o, which its format calls name.
func (j jsonReader) moment(o *object, name string, unit time.Duration) time.Duration {
	size, _ := strconv.ParseFloat(o.time.text(), 64) // what is no number is reported below
	unit = unitOf(size, unit)
	at, ok := table.Scale(o.time.text(), unit)
	looksLikeEpoch := size >= firstEpochSecond && size < lastEpochSecond
	switch {
	case table.Rounded(o.time.text(), unit):
		j.objects.Problem(o.time.offset, "%s %.40q %v", name, o.time.text(), table.ErrRounded)
	case looksLikeEpoch && unit == time.Millisecond && j.Format == "" && len(j.rows) == 0:
		j.objects.Problem(o.time.offset, "%s %.40q could be seconds since 1970, or milliseconds; "+
			"set the trace's format to %s for seconds, or to %s for milliseconds",
			name, o.time.text(), bailian, mooncake)
	case o.time.text() == "":
		j.objects.Problem(o.offset, "%s is missing, null or NaN", name)
	case !ok || at < 0:
		j.objects.Problem(o.time.offset, "%s is %.40q; in a %s trace it is a number of %s, from 0 up",
			name, o.time.text(), j.format, strings.TrimPrefix(unit.String(), "1"))
	default:
		return at
	}
	return 0
}

// Clock times lie between these, in 2017 and 2039.
const firstEpochSecond, lastEpochSecond = 1.5e9, 2.2e9

// unitOf knows a clock time in any unit below seconds by its size, which is far beyond the length of any trace.
func unitOf(size float64, usual time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Millisecond, time.Microsecond, time.Nanosecond} {
		if seconds := size * unit.Seconds(); seconds >= firstEpochSecond && seconds < lastEpochSecond {
			return unit
		}
	}
	return usual
}

// isList reports a field that is there but is no list.
func (j jsonReader) isList(name string, f field) bool {
	isList := strings.HasPrefix(f.raw, "[")
	if !isList && !f.missing() {
		j.objects.Problem(f.offset, "%s is %.40s; it must be a list", name, f.raw)
	}
	return isList
}

// blocks returns the numbers of the hash ids of o.
func (j jsonReader) blocks(o *object) []uint64 {
	if !j.isList("hash_ids", o.blocks) {
		return nil
	}
	if blocks, ok := plainIDs(o.blocks.raw); ok {
		return blocks
	}
	var blocks []uint64
	for _, id := range gjson.Parse(o.blocks.raw).ForEach {
		blocks = append(blocks, j.ids.number(id.Raw))
	}
	return blocks
}

// plainLimit bounds the ids that stand for themselves. Another digit cannot make one overflow.
const plainLimit = 1e18

// plainIDs reads a valid JSON list, if it holds only whole numbers below
// plainLimit. Such lists are nearly all of a trace, and gjson would make a float of each id.
func plainIDs(list string) (ids []uint64, ok bool) {
	ids = make([]uint64, 0, strings.Count(list, ",")+1)
	var id uint64
	empty := true
	for _, c := range []byte(list[1 : len(list)-1]) {
		switch {
		case c >= '0' && c <= '9':
			id, empty = 10*id+uint64(c-'0'), false
			if id >= plainLimit {
				return nil, false
			}
		case c == ',':
			ids, id = append(ids, id), 0
		case c > ' ':
			return nil, false
		}
	}
	if empty {
		return nil, true
	}
	return append(ids, id), true
}

// blockIDs gives each distinct hash id its own number. Plain ones stand for
// themselves. Strings, negative and very long numbers are numbered from
// plainLimit up as they come, so that none is rounded into another.
type blockIDs map[string]uint64

func (b blockIDs) number(id string) uint64 {
	if n, err := strconv.ParseUint(id, 10, 64); err == nil && n < plainLimit {
		return n
	}
	n, ok := b[id]
	if !ok {
		n = plainLimit + uint64(len(b))
		b[strings.Clone(id)] = n
	}
	return n
}
