package plan

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
)

// maxPoints bounds a sweep's grid.
const maxPoints = 100_000

var (
	quantity  = regexp.MustCompile(`^([0-9][0-9_]*(?:\.[0-9]+)?|\.[0-9]+) ?([A-Za-zµ%/]*)$`)
	thousands = regexp.MustCompile(`^0[0-9][0-9]$`)
)

// ParseAxis reads KEY=VALUES, with the values as for [ParseValues].
func ParseAxis(text string) (Axis, error) {
	key, list, ok := strings.Cut(text, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return Axis{}, fmt.Errorf("%s: write KEY=A,B,C or KEY=FROM..TO:STEP", units.Quote(text))
	}
	values, err := ParseValues(list)
	if err != nil {
		return Axis{}, fmt.Errorf("%s: %w", units.Quote(text), err)
	}
	return Axis{Key: key, Values: values}, nil
}

// ParseValues expands a list of values and ranges, and drops repeats:
//
//	4,8,16          a list
//	1..32           every whole number
//	10s..60s:10s    in steps; 10s:60s:10s means the same
//	1k..64k:x2      each twice the last
func ParseValues(list string) ([]string, error) {
	var all []string
	seen, total := map[string]bool{}, 0
	for _, item := range splitList(list) {
		values, err := expand(strings.TrimSpace(item))
		if err != nil {
			return nil, err
		}
		if total += len(values); total > maxPoints {
			return nil, tooManyPoints(float64(total))
		}
		for _, v := range values {
			if !seen[v] {
				seen[v] = true
				all = append(all, v)
			}
		}
	}
	return all, nil
}

func tooManyPoints(n float64) error {
	count := strconv.FormatFloat(n, 'g', 3, 64)
	if n < 1e15 {
		count = units.Count(int64(n))
	}
	return fmt.Errorf("the grid has %s points, and a sweep takes at most %s: use larger steps or fewer keys", count, units.Count(maxPoints))
}

// splitList splits at commas, but not inside a YAML mapping or list.
func splitList(list string) (items []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == ',' && depth <= 0:
			items, start = append(items, list[start:i]), i+1
		}
	}
	return append(items, list[start:])
}

// expand gives the values of one list item.
func expand(item string) ([]string, error) {
	switch {
	case item == "":
		return nil, errors.New("a value is empty: write A,B,C")
	case thousands.MatchString(item):
		return nil, errors.New("commas separate values: write 15000 or 15k, not 15,000")
	}
	parts := strings.Split(strings.Replace(item, "..", ":", 1), ":")
	if len(parts) < 2 || !quantity.MatchString(strings.TrimSpace(parts[0])) {
		return []string{item}, nil
	}
	if len(parts) > 3 {
		return nil, errors.New("write a range as FROM..TO or FROM..TO:STEP")
	}

	var factor float64
	if last := strings.TrimSpace(parts[len(parts)-1]); len(parts) == 3 && strings.HasPrefix(last, "x") {
		parts = parts[:2]
		if factor, _ = strconv.ParseFloat(last[1:], 64); !(factor > 1) || math.IsInf(factor, 0) {
			return nil, errors.New("a range's factor must be above 1, as in x2")
		}
	}
	numbers, unit, err := commonUnit(parts)
	if err != nil {
		return nil, err
	}
	return series(numbers, factor, unit)
}

// series lists a range, given as its start, its end and perhaps its step.
func series(numbers []float64, factor float64, unit string) ([]string, error) {
	from, to, step := numbers[0], numbers[1], 1.0
	whole := from == math.Trunc(from) && to == math.Trunc(to)
	switch {
	case to < from:
		return nil, errors.New("a range must rise: swap its ends")
	case len(numbers) == 3:
		step = numbers[2]
	case !whole && factor == 0:
		return nil, errors.New("a range of fractions needs a step, as in 0.5..2:0.25")
	}
	if step == 0 || factor > 0 && from == 0 {
		return nil, errors.New("the range never reaches its end: use a step above 0, and with a factor a start above 0")
	}
	const slack = 1e-9 // so that 0.1..0.3:0.1 ends on 0.3
	count, at := (to-from)/step, func(i float64) float64 { return from + i*step }
	if factor > 0 {
		count, at = math.Log(to/from)/math.Log(factor), func(i float64) float64 { return from * math.Pow(factor, i) }
	}
	if count = math.Floor(count+slack) + 1; !(count <= maxPoints) {
		return nil, tooManyPoints(count)
	}
	values := make([]string, int(count))
	for i := range values {
		v, _ := strconv.ParseFloat(strconv.FormatFloat(at(float64(i)), 'g', 12, 64), 64)
		values[i] = plainNumber(v) + unit
	}
	return values, nil
}

// commonUnit reads quantities that share a unit, or that are all times or all counts.
func commonUnit(parts []string) (numbers []float64, unit string, err error) {
	same := true
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
		m := quantity.FindStringSubmatch(parts[i])
		if m == nil {
			return nil, "", fmt.Errorf("%s is not a number: write a range as FROM..TO or FROM..TO:STEP", units.Quote(parts[i]))
		}
		n, err := strconv.ParseFloat(strings.ReplaceAll(m[1], "_", ""), 64)
		if err != nil {
			return nil, "", fmt.Errorf("%s is too large", units.Quote(parts[i]))
		}
		same = same && (i == 0 || m[2] == unit)
		numbers, unit = append(numbers, n), m[2]
	}
	if same {
		return numbers, unit, nil
	}
	counts, times := true, true
	for i, part := range parts {
		n, err := units.ParseCount(part)
		numbers[i], counts = float64(n), counts && err == nil
	}
	if counts {
		return numbers, "", nil
	}
	for i, part := range parts {
		d, err := units.ParseDuration(part)
		numbers[i], times = d.Seconds(), times && err == nil
	}
	if times {
		return numbers, "s", nil
	}
	return nil, "", errors.New("give a range's ends and step the same unit")
}
