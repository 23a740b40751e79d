package table

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// read returns a request table's rows as text, with times from the first row.
func read(text string) (string, error) {
	problems := &textfile.Problems{Path: "t.csv"}
	r := bufio.NewReaderSize(strings.NewReader(text), maxHeaderBytes)
	t := Open(r, problems, RequestHeader()...)
	if t == nil {
		return "", problems.Err()
	}
	var rows []string
	arrival, input, output := t.RequestColumns()
	for found := t.Require(arrival, input, output); found && t.Next(); {
		at := t.Moment(arrival)
		rows = append(rows, fmt.Sprint(at-t.dates.first, " ", t.Count(input, 1), " ", t.Count(output, 0)))
	}
	return strings.Join(rows, "; "), problems.Err()
}

const header = "arrival_s,input_tokens,output_tokens\n"

func dated(first, second string) string {
	return header + `"` + first + `",15500,8` + "\n\"" + second + `",20,1`
}

func TestSpellingsOfOneTable(t *testing.T) {
	for name, text := range map[string]string{
		"plain":             header + "0,15500,8\n1.25,20,1",
		"titles and blanks": "Status, \"Monday\n\nsep=,\n" + header + "\n0,15500,8\n,,\n  \n# note\n1.25,20,1\n\n",
		"order and case":    "Output Tokens,notes,ARRIVAL (s),Input-Tokens\n8,\"a,\nb\",0,15500\n1,,1.25,20,\n",
		"semicolons":        "arrival_s;input_tokens;output_tokens\n0,0;15.500;8,0\n1,250;20;1\n",
		"tabs":              "x\tarrival_s\tinput_tokens\toutput_tokens\n\t0\t15 500\t8\n\t1,25\t20\t1\n",
		"quoted commas":     header + "\"0,000\", \"15.500\",8\n\"1,250\",20,1\n",
		"thousands":         header + "\"1,000.0\",\"15,500\",8.000\n1001.25,20,1\n",
		"units":             header + "0s,15.5k,8\n1250ms,2e1,1.0\n",
		"underscores":       header + "0,15_500,8\n1.25,20,1\n",
		"milliseconds":      "arrival_ms,prompt_tokens,completion_tokens\n1700000000000,15500,8\n1700000001250,20,1\n",
		"epoch":             header + "1700000000.000000001,15500,8\n1700000001.250000001,20,1\n",
		"ISO":               dated("2025-03-31T23:59:59Z", "2025-04-01t02:00:00.25+02:00"),
		"seven digits":      dated("2023-11-16 18:15:46.0000000", "2023-11-16 18:15:47.2500000"),
		"German":            dated("31.03.2025 23:59:59", "01.04.2025 00:00:00,25"),
		"American":          dated("3/31/2025 11:59:59 PM", "4/1/25 12:00:00.25 am"),
		"British":           dated("31/03/2025 23:59:59", "01/04/2025 00:00:00.25"),
		"either order":      dated("03/04/2025 10:00:00", "03/04/2025 10:00:01.25"),
		"month names":       dated("Mar 31, 2025 23:59:59 UTC", "1-Apr-25 00:00:00.25"),
		"narrow space":      dated("3/31/2025, 11:59:59\u202fPM", "4/1/2025, 12:00:00.25\u00a0a.m."),
		"access log":        dated("31/Oct/2025:14:05:09 +0000", "[31/Oct/2025:16:05:10.25 +0200]"),
		"Kibana":            dated("Mar 31, 2025 @ 14:05:09.250", "March 31, 2025 at 2:05:10.5 PM"),
		"Vidur":             "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,15500,8\n1.25,20,1\n",
		"nanoseconds": "arrival_time_ns,input_toks,output_toks\n" +
			"1700000000000000000,15500,8\n1700000001250000000,20,1\n",
		"all the digits":        header + "1.700000000E+09,15500,8\n1700000001.25,20,1\n",
		"points and semicolons": "arrival_ms;input_tokens;output_tokens\n1.000;15500;8\n1251.0;20;1\n",
		"time of day":           dated("9:59:59", "10:00:00.25"),
	} {
		if got, err := read(text); got != "0s 15500 8; 1.25s 20 1" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamedWithTheirPlace(t *testing.T) {
	for _, c := range [][]string{
		{"", "t.csv: the file is empty"},
		{"0,1,2\n", "needs a header row with arrival_s,input_tokens,output_tokens"},
		{"arrival,input_tokens,output_tokens\n", "t.csv:1:1: arrival has no unit"},
		{"title\narrival_s,input_tokens\n0,1\n", "t.csv:2: the column output_tokens is missing"},
		{"arrival_s,input_tokens,output_tokens,Input Tokens\n", "t.csv:1:4: there are two"},
		{
			"title\n" + header + "\nNaN,1.5,1\n0,-3\n", `t.csv:4:1: arrival_s "NaN"`,
			"t.csv:4:2:", "t.csv:5:2:", "t.csv:5:3: output_tokens is empty",
		},
		{header + "#DIV/0!,1,1\n", "t.csv:2:1:"},
		{header + "0,5,10,2\n", "t.csv:2: the row has 4 cells", "semicolons"},
		{header + "0,1,1\n" + header, "t.csv:3: the header appears again"},
		{header + "0,\"1,1\n1,1,1\n", "t.csv:2: a quote"},
		{header + "\"1,250\",1,1\n", "decimal or thousands"},
		{"arrival_s;input_tokens;output_tokens\n0;15.000;1\n", "decimal or thousands"},
		{"arrival_ms;input_tokens;output_tokens\n1.250;1;1\n0,5;1;1\n", `t.csv:2:1: arrival_ms "1.250" is ambiguous`},
		{"arrival_ms;input_tokens;output_tokens\n900;1;1\n1.250;1;1\n", "t.csv:3:1:", "decimal or thousands"},
		{"arrival_s\tinput_tokens\toutput_tokens\n0,5\t1\t1\n1.250\t1\t1\n", "decimal or thousands"},
		{header + "1.7E+09,1,1\n", "t.csv:2:1:", "spreadsheet"},
		{"arrival_ms;input_tokens;output_tokens\n1,76723E+12;1;1\n", "scientific notation"},
		{header + strings.Repeat(",", 2<<20), "more separators than the limit"},
		{header + "1700000000000,1,1\n", "arrival_ms"},
		{header + "0,1,1\n1700000000,1,1\n", "more than 5 years"},
		{dated("03/04/2025 23:59:59", "04/04/2025 00:00:00"), "day or the month first"},
		{dated("15:46.7", "15:51.0"), "as spreadsheets do"},
		{dated("23:59:59", "00:00:01"), "midnight"},
		{dated("2025-02-30 10:00:00", "1"), "t.csv:2:1:"},
		{dated("2025-03-31 10:00:00", "1"), "one form throughout"},
		{strings.Repeat("x", 100<<10), "too long"},
	} {
		_, err := read(c[0])
		for _, want := range c[1:] {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.60q: got error %v, want one with %q", c[0], err, want)
			}
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add("t\narrival_s;input_tokens;output_tokens\n0,5;1.500;\"2\"\n")
	f.Add(dated("3/31/2025 11:59:59 PM", "2025-04-01T02:00:00.25+02:00"))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := read(text); err != nil && !strings.HasPrefix(err.Error(), "t.csv:") {
			t.Errorf("the error has no place: %v", err)
		}
	})
}
