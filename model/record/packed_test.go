package record

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
)

// anyRequest sets every field, so that one which is added and not packed is noticed.
func anyRequest(random *rand.Rand, largest int) (r Request) {
	for _, field := range reflect.ValueOf(&r).Elem().Fields() {
		switch {
		case field.CanInt():
			field.SetInt(int64(random.IntN(largest)))
		case field.Kind() == reflect.Bool:
			field.SetBool(random.IntN(2) == 0)
		case field.Kind() == reflect.String:
			field.SetString(strings.Repeat("a", random.IntN(3)))
		}
	}
	r.Outcome = Outcome(random.IntN(len(outcomeNames)))
	for range random.IntN(5) {
		r.Prompt = append(r.Prompt, Segment{ID: random.Uint64(), Tokens: random.IntN(largest)})
	}
	return r
}

func TestAPackedRunIsTheSameRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	plain, packed := &Run{Requests: make([]Request, 2*chunkItems+5)}, &Run{Packed: new(Packed)}
	for range 2 { // the second replaces the first
		for _, i := range random.Perm(plain.Len()) {
			plain.Requests[i] = anyRequest(random, []int{200, 200, 200, 1 << 40}[i%4])
			packed.Packed.Put(i, &plain.Requests[i])
		}
	}
	slices.SortStableFunc(plain.Requests, func(a, b Request) int { return cmp.Compare(a.Sent, b.Sent) })
	err := packed.Packed.Sort(t.Context(), func(r *Request) int64 { return int64(r.Sent) })
	unpacked, _ := packed.Unpacked(t.Context())
	if err != nil || !reflect.DeepEqual(unpacked.Requests, plain.Requests) {
		t.Errorf("the requests differ: %v", err)
	}
	summary := packed.Summary(Targets{})
	if !reflect.DeepEqual(summary, plain.Summary(Targets{})) || unsafe.Sizeof(entry{}) != 96 {
		t.Errorf("the summaries differ, or an entry has %d bytes", unsafe.Sizeof(entry{}))
	}
}

func TestQuantilesOfManyChunksAreExact(t *testing.T) {
	const n = 100 * 200
	tally := NewTally(Targets{})
	for i := range n {
		tally.Add(&Request{Stream: "ab"[i%2:][:1], TTFT: time.Duration(n-i) * time.Second})
	}
	if s := tally.Summary(); s.TTFT.P99 != 0.99*n || s.TTFT.Count != n || s.Streams[0].TTFT.P50 != n/2 {
		t.Errorf("%+v, and %+v", s.TTFT, s.Streams[0].TTFT)
	}
}

func TestARunThatIsStillGoingIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	first, err := Create(dir, Meta{}, false)
	if err != nil {
		t.Fatal(err)
	}
	_, createErr := Create(dir, Meta{}, true)
	for _, err := range []error{createErr, CheckOut(dir, true), new(Run).Save(dir, true)} {
		if !errors.Is(err, ErrExists) || !strings.Contains(err.Error(), "another run is writing") {
			t.Errorf("a second run: %v", err)
		}
	}
	request := Request{
		Prompt: []Segment{{ID: 1, Tokens: 2}}, Answer: 5, HiddenTokens: 3, Buffered: true, Malformed: true,
	}
	if err := errors.Join(first.Write(&request), first.Close(Meta{}), CheckOut(dir, true)); err != nil {
		t.Fatal(err)
	}
	run, err := OpenPacked(t.Context(), dir)
	if err != nil || !run.Warned(WarnIncomplete) {
		t.Fatalf("%v: %+v", err, run)
	}
	request.Code = 200
	if whole, err := run.Unpacked(t.Context()); err != nil || !reflect.DeepEqual(whole.Requests, []Request{request}) {
		t.Errorf("%v: %+v", err, whole.Requests)
	}
}

func TestWhatCouldNotBeReadIsNotWritten(t *testing.T) {
	run := &Run{Requests: []Request{{PromptTokens: 2e9}}}
	if err := run.Save(t.TempDir(), false); err == nil || !strings.Contains(err.Error(), "token count") {
		t.Error(err)
	}
}

// BenchmarkOpenPacked reports what a run holds once it has been read.
func BenchmarkOpenPacked(b *testing.B) {
	const n = 200_000
	made, dir := &Run{Packed: new(Packed)}, b.TempDir()
	for i := range n {
		at := time.Duration(i) * time.Millisecond
		made.Packed.Put(i, &Request{Seq: i, Dispatched: at, Sent: at, TTFT: at % 997, E2E: time.Second})
	}
	if err := made.Save(dir, false); err != nil {
		b.Fatal(err)
	}
	held := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	var run *Run
	before := held()
	for b.Loop() {
		run, _ = OpenPacked(b.Context(), dir)
	}
	b.ReportMetric((held()-before)/float64(run.Len()), "held-B/request")
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*run.Len()), "ns/request")
}
