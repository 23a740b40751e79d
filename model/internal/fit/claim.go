package fit

// claim is what a departure from the default says of the server.
type claim int

const (
	aSetting claim = iota
	aCost          // every server has a little of each, so it is likelier than a setting
	aBound         // a false one predicts a collapse at the next load
)

// margin is the share of the loss that a claim must remove. Any key removes a little
// of the model's own error, and by chance about that of a few requests.
func (s *problem) margin(c claim) float64 {
	const (
		ofModelError, fewRequests, usualCosts = 0.03, 3, 5 // those costs have used up as many samples
		// A bound that was met multiplies some waits, and so explains much of the loss.
		ofBound = 0.15
	)
	margin := ofModelError + fewRequests/float64(max(s.shape.Samples-usualCosts, 2*fewRequests))
	switch c {
	case aCost:
		return margin / 3
	case aBound:
		return margin + ofBound
	}
	return margin
}

// drawLoss is the loss below which a gain means little. Totals are replayed on requests that
// are drawn and are not the real ones, which alone moves a figure by half its tolerance.
func (s *problem) drawLoss() float64 {
	return slightLoss * float64(len(s.Totals)) / float64(max(len(s.sources), 1))
}

// worth reports whether a claim explains enough: with and without are the two losses.
func (s *problem) worth(c claim, with, without float64) bool {
	return with+s.drawLoss() < (without+s.drawLoss())*(1-s.margin(c))
}
