package scenarios

import (
	"math"
	"testing"
	"time"
)

// sent draws every attempt of s, from a server that answers at once.
func attemptsSent(s *Scenario, draw Draw) (attempts []Attempt) {
	driver := s.Start(draw)
	for a := driver.Pop(); a != nil; a = driver.Pop() {
		attempts = append(attempts, *a)
		driver.Done(a, a.At+time.Second, Result{OK: true})
	}
	return attempts
}

func grown(t *testing.T, s *Scenario, growth string) *Scenario {
	t.Helper()
	c, err := s.With("growth=" + growth)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// reuse is the share of prompt tokens that an endless cache would find.
func reuse(attempts []Attempt) float64 {
	seen := map[uint64]bool{}
	var hits, tokens float64
	for _, a := range attempts {
		for _, segment := range a.Prompt {
			if tokens += float64(segment.Tokens); seen[segment.ID] {
				hits += float64(segment.Tokens)
			}
			seen[segment.ID] = true
		}
	}
	return hits / tokens
}

// chats is an hour of 400 conversations of three turns behind one system prompt, with no sessions, and twice as many
// in its second half.
func chats() *Scenario {
	var entries []Entry
	for c := range uint64(400) {
		prompt := []Segment{{ID: 1, Tokens: 100}}
		start := time.Duration(c) * 27 * time.Second / 2
		if c >= 133 {
			start = 30*time.Minute + time.Duration(c-133)*27*time.Second/4
		}
		for turn := range uint64(3) {
			prompt = append(prompt, Segment{ID: 10 + 3*c + turn, Tokens: 500})
			entries = append(entries, Entry{
				At: start + time.Duration(turn)*time.Second, Prompt: prompt[:len(prompt):len(prompt)],
				PromptTokens: 100 + 500*int(turn+1), OutputTokens: 10,
			})
		}
	}
	return new(Scenario).Replay([]Replayed{{Name: "chat", Entries: entries}})
}

func TestGrowthRepeatsATraceForNewUsers(t *testing.T) {
	base := attemptsSent(chats(), Draw{})
	for _, test := range []struct {
		growth string
		times  float64
	}{{"5", 5}, {"2.5", 2.5}, {"0.5", 0.5}} {
		s := grown(t, chats(), test.growth)
		attempts := attemptsSent(s, Draw{})
		if want := test.times * float64(len(base)); math.Abs(float64(len(attempts))-want) > 80 ||
			s.Size() != int(want) {
			t.Errorf("growth %s: %d requests and a size of %d, want %v", test.growth, len(attempts), s.Size(), want)
		}
		// Shared prefixes would raise the reuse, and broken conversations lower it.
		if got, want := reuse(attempts), reuse(base); math.Abs(got-want) > 0.002 {
			t.Errorf("growth %s: reuse is %.4f, want %.4f", test.growth, got, want)
		}
		late, instants := 0.0, map[time.Duration]bool{}
		for i, a := range attempts {
			if i > 0 && a.At < attempts[i-1].At {
				t.Fatalf("growth %s: attempt %d is out of order", test.growth, i)
			}
			if instants[a.At] = true; a.At >= 30*time.Minute {
				late++
			}
		}
		if share := late / float64(len(attempts)); math.Abs(share-2.0/3) > 0.05 || len(instants) != len(attempts) {
			t.Errorf("growth %s: %.2f are in the busy half, at %d instants", test.growth, share, len(instants))
		}
	}
}

func TestGrowthMultipliesEveryKindOfArrivalsAndItsPrefixes(t *testing.T) {
	for _, arrivals := range []string{
		"{rate: 2, duration: 200s}", "{rate: 2, count: 400}", "{size: 100, every: 10s, bursts: 4}",
		"{concurrency: 4, count: 400}",
	} {
		s, err := Parse("s", []byte("streams: [{arrivals: "+arrivals+
			", prefix: {groups: 3, tokens: 50, zipf: 1}, prompt_tokens: 10, output_tokens: 1}]"))
		if err != nil {
			t.Fatal(err)
		}
		before, after := attemptsSent(s, Draw{}), attemptsSent(grown(t, s, "4"), Draw{})
		prefixes := map[uint64]bool{}
		for _, a := range after {
			prefixes[a.Prompt[0].ID] = true
		}
		length := after[len(after)-1].At.Seconds() / before[len(before)-1].At.Seconds()
		if math.Abs(float64(len(after))-1600) > 100 || len(prefixes) != 12 || math.Abs(length-1) > 0.15 {
			t.Errorf("%s: %d requests on %d prefixes, in %.2f of the time", arrivals, len(after), len(prefixes), length)
		}
		if grown(t, s, "1").Fingerprint() != s.Fingerprint() || grown(t, s, "4").Fingerprint() == s.Fingerprint() {
			t.Errorf("%s: only a growth other than 1 is another workload", arrivals)
		}
	}
}

func TestShardsOfAGrownTraceMakeTheWhole(t *testing.T) {
	s := grown(t, chats(), "2.5")
	left := map[int]time.Duration{}
	for _, a := range attemptsSent(s, Draw{}) {
		left[a.Conversation] = a.At
	}
	for shard := range 3 {
		for _, a := range attemptsSent(s, Draw{Shard: shard, Shards: 3}) {
			if at, due := left[a.Conversation]; !due || at != a.At {
				t.Fatalf("shard %d sends conversation %d at %v", shard, a.Conversation, a.At)
			}
			delete(left, a.Conversation)
		}
	}
	if len(left) > 0 {
		t.Errorf("no shard sends %d requests", len(left))
	}
}

func TestDuringKeepsThePartOfADrawThatStartsInIt(t *testing.T) {
	from, to := 10*time.Minute, 20*time.Minute
	s, want := grown(t, chats(), "2"), 0
	for _, a := range attemptsSent(s, Draw{}) {
		if from <= a.At && a.At < to {
			want++
		}
	}
	part := attemptsSent(s.During(from, to), Draw{})
	if len(part) != want || part[0].At < from {
		t.Errorf("%d requests from %v, want %d", len(part), part[0].At, want)
	}
}
