package scenarios

import "math"

// purpose keeps the draws of one turn apart. The values are part of what a
// seed means: add to the end, and never reorder.
type purpose uint64

const (
	forGap purpose = iota + 1
	forPrefix
	forPromptLength
	forOutputLength
	forThink
	forPromptID
	forReplyID
	forBackoff // plus the try, so it stays last
)

// dice is a SplitMix64 generator. Every draw starts its own from a hash of
// what it is for, so no draw depends on which others were made before it.
type dice uint64

func diceFor(key uint64, conversation, turn int, p purpose) dice {
	return dice(combine(combine(key, uint64(conversation)), uint64(turn)<<16|uint64(p)))
}

const golden = 0x9e3779b97f4a7c15

func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func combine(a, b uint64) uint64 { return scramble(scramble(a+golden) + b*golden) }

func combineText(key uint64, s string) uint64 {
	for i := range len(s) {
		key = combine(key, uint64(s[i]))
	}
	return key
}

func (d *dice) next() uint64 {
	*d += golden
	return scramble(uint64(*d))
}

// uniform is strictly between 0 and 1.
func (d *dice) uniform() float64 { return (float64(d.next()>>12) + 0.5) / (1 << 52) }

func (d *dice) exponential() float64 { return -math.Log(d.uniform()) }

func (d *dice) normal() float64 { return math.Sqrt2 * math.Erfinv(2*d.uniform()-1) }

// gamma has mean shape, by Marsaglia and Tsang's method.
func (d *dice) gamma(shape float64) float64 {
	if shape < 1 {
		return d.gamma(shape+1) * math.Pow(d.uniform(), 1/shape)
	}
	a := shape - 1.0/3
	for {
		x := d.normal()
		v := 1 + x/math.Sqrt(9*a)
		if v = v * v * v; v > 0 && math.Log(d.uniform()) < x*x/2+a*(1-v+math.Log(v)) {
			return a * v
		}
	}
}
