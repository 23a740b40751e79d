package traffic

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/internal/history"
)

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %.4g, want %.4g within %.0f%%", name, got, want, 100*tolerance)
	}
}

func draws(n int, draw func(*rand.Rand) float64) []float64 {
	random, values := rand.New(rand.NewPCG(5, 6)), make([]float64, n)
	for i := range values {
		values[i] = math.Ceil(draw(random))
	}
	return values
}

var shapes = map[string]func(*rand.Rand) float64{
	"":            func(*rand.Rand) float64 { return 3300 },
	"uniform":     func(r *rand.Rand) float64 { return 1000 + 2000*r.Float64() },
	"exponential": func(r *rand.Rand) float64 { return 800 * r.ExpFloat64() },
	"lognormal":   func(r *rand.Rand) float64 { return 900 * math.Exp(0.7*r.NormFloat64()) },
}

func TestEachDistributionIsFoundAgain(t *testing.T) {
	t.Parallel()
	for dist, draw := range shapes {
		values := slices.Sorted(slices.Values(draws(5000, draw)))
		if l, distance := fitLength(values); l.Dist != dist || distance > 0.03*mean(values) {
			t.Errorf("%q became %+v, %.0f tokens away", dist, l, distance)
		}
	}
}

func TestTwoKindsOfPromptGetTwoStreams(t *testing.T) {
	t.Parallel()
	m := mix{conversations: 1000, rate: rate{stages: []stage{{100 * time.Second, 1}}, cv: 1}}
	for i, prompt := range draws(1000, shapes["uniform"]) {
		s := size{prompt / 10, 300}
		if i%5 == 0 {
			s = size{10 * prompt, 20}
		}
		m.sizes = append(m.sizes, s)
	}
	st := m.streams()
	if len(st) != 2 || st[0].Arrivals.Rate != 8 || st[1].Arrivals.Rate != 2 || st[1].OutputTokens.Value != 20 {
		t.Errorf("got %+v", st)
	}
}

func TestLengthsFromCoarseBuckets(t *testing.T) {
	t.Parallel()
	for dist, draw := range shapes {
		values := draws(6000, draw)
		var steps []history.Tally
		for step := range slices.Chunk(values, 30) {
			steps = append(steps, history.Tally{Count: 30, Sum: 30 * mean(step)})
		}
		slices.Sort(values)
		var buckets []history.Bucket
		for _, bound := range []float64{10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, math.Inf(1)} {
			buckets = append(buckets, history.Bucket{Bound: bound, Share: stat.CDF(bound, stat.Empirical, values, nil)})
		}
		// A queue's wait goes by the mean square.
		square := func(v []float64) float64 { return stat.MomentAbout(2, v, 0, nil) }
		samples := map[string][]float64{"buckets": sampleOf(buckets, steps), "steps": sampleOf(nil, steps)}
		for name, sample := range samples {
			near(t, dist+": the mean from "+name, mean(sample), mean(values), 0.005)
			near(t, dist+": the mean square from "+name, square(sample), square(values), 0.12)
		}
	}
}

// arrivalsAt draws gamma gaps, at each rate for ten minutes.
func arrivalsAt(cv float64, rates ...float64) (times []time.Duration, length time.Duration) {
	gaps := distuv.Gamma{Alpha: 1 / (cv * cv), Beta: 1 / (cv * cv), Src: rand.NewPCG(7, 8)}
	for _, rate := range rates {
		for at := length; ; times = append(times, at) {
			if at += time.Duration(gaps.Rand() / rate * float64(time.Second)); at >= length+10*time.Minute {
				break
			}
		}
		length += 10 * time.Minute
	}
	return times, length
}

func TestStagesAreToldFromBursts(t *testing.T) {
	t.Parallel()
	for _, cv := range []float64{0.4, 1, 2.5} {
		times, length := arrivalsAt(cv, 3, 12, 5)
		r := rateOfTimes(times, length)
		near(t, "the CV", r.cv, cv, 0.1)
		a := r.arrivals(float64(len(times)))
		if len(a.Stages) < 3 || len(a.Stages) > 5 || (a.Type == "poisson") != (cv == 1) {
			t.Fatalf("a CV of %v gave %s with %d stages", cv, a.Type, len(a.Stages))
		}
		near(t, "the share of the busy stage", r.shareBefore(20*time.Minute)-r.shareBefore(10*time.Minute), 0.6, 0.05)
	}
}

func TestDispersionOfCounts(t *testing.T) {
	t.Parallel()
	for _, cv := range []float64{0.5, 1, 2} {
		times, length := arrivalsAt(cv, 3, 12, 5, 8, 4, 9)
		counts := make([]float64, length/(15*time.Second))
		for _, at := range times {
			counts[at/(15*time.Second)]++
		}
		near(t, "the CV", math.Sqrt(Dispersion(counts)), cv, 0.15)
	}
}
