package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkObserveLog runs the whole command on a gateway's log of 20 calls a second. Ten times the lines
// should take no more than ten times as long. The larger file takes 2.5 GB.
func BenchmarkObserveLog(b *testing.B) {
	for _, lines := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			dir := b.TempDir()
			path := filepath.Join(dir, "log.jsonl")
			if err := writeGatewayLog(path, lines); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				var said strings.Builder
				a := &app{args: []string{"observe", path, "--out", dir}, stdout: &said, stderr: &said}
				if a.execute(b.Context()) != exitDone {
					b.Fatal(&said)
				}
			}
			b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "lines/s")
		})
	}
}

func writeGatewayLog(path string, lines int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	w, random, at := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2)), 1743422400.0
	for i := range lines {
		at += random.ExpFloat64() / 20
		prompt, output := 200+random.IntN(2000), 20+random.IntN(100)
		first := at + 0.02 + float64(prompt)/100_000
		fmt.Fprintf(w, `{"id":"chatcmpl-%d","call_type":"acompletion","status":"success","stream":true,`+
			`"model_group":"m","startTime":%.6f,"completionStartTime":%.6f,"endTime":%.6f,`+
			`"prompt_tokens":%d,"completion_tokens":%d}`+"\n",
			i, at, first, first+0.02*float64(output-1), prompt, output)
	}
	return w.Flush()
}
