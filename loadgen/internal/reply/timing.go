package reply

import (
	"time"

	"github.com/spillway-llm/spillway/loadgen/internal/codec"
)

const (
	// Events that come within together of the first token were sent with it. No server decodes several in that time.
	together = 500 * time.Microsecond
	// heldEvents at once show that something has held the reply back. A parser of tool calls may make three of a token.
	heldEvents = 4
	// looseTokens may be counted and not shown, as an end mark is, or shown in two pieces.
	looseTokens = 1
)

// clock is when the pieces of a reply came.
type clock struct {
	timedRead int       // the read that brought the last piece
	last      time.Time // of the last piece
	atOnce    int       // pieces that came with the first

	// blanks are the times of the events with an empty text that came before any piece. They are tokens that
	// have no text, or only keep the connection alive. The server's count tells which.
	blanks []time.Time
}

// countPiece reads the clock once for all the pieces that arrived together.
func (s *stream) countPiece() {
	if read := s.events.Reads(); read != s.timedRead {
		now := time.Now()
		if s.Pieces == 0 {
			s.FirstToken = now
		} else {
			s.MaxGap = max(s.MaxGap, now.Sub(s.last))
		}
		s.timedRead, s.last = read, now
	}
	if s.atOnce == s.Pieces && s.last.Sub(s.FirstToken) <= together {
		s.atOnce++
	}
	s.Pieces++
	s.token(s.Pieces == 1)
}

// noteBlank takes an event that has no output. The one that opens or ends a reply is no token,
// unless it is the only one.
func (s *stream) noteBlank(event *codec.Event) {
	opens, ends := event.NamesRole && s.taken == 1, event.Finish != ""
	mayBeToken := event.Blank && s.Pieces == 0 && (!opens && !ends || ends && len(s.blanks) == 0)
	if mayBeToken && len(s.blanks) < s.mostPieces() {
		s.blanks = append(s.blanks, time.Now())
	}
}

// settleTimes holds the pieces of a finished reply against the server's counts.
func (s *stream) settleTimes() {
	if s.Output-max(s.Reasoning, 0) > s.mostPieces() {
		s.Output = codec.Unreported // it would make the time between tokens look as short as it likes
	}
	piecesLeaveItOut := s.Pieces <= s.Output-s.Reasoning+looseTokens
	if s.Reasoning > 0 && !s.reasoned && piecesLeaveItOut {
		s.Hidden = min(s.Reasoning, s.Output)
	}
	s.countBlanks()
	now := time.Now()
	if s.Pieces == 0 && s.Hidden > 0 { // all of it was hidden, so its end is the first that was seen
		s.Pieces, s.FirstToken = 1, now
		s.token(true)
	}

	tokens := max(s.Output-s.Hidden, s.Pieces)
	inOnePiece := s.atOnce == s.Pieces && tokens >= heldEvents
	tookNoTime := tokens > 1 && now.Sub(s.FirstToken) <= together
	s.Buffered = s.Buffered || s.atOnce >= heldEvents || inOnePiece || tookNoTime
}

// countBlanks takes the latest blanks for tokens, if they explain those that the server counted and did not show.
func (s *stream) countBlanks() {
	missing, blanks := s.Output-s.Hidden-s.Pieces, s.blanks
	allThereWas := s.Pieces == 0 && missing > 0 && 2*len(blanks) >= missing
	justAsMany := missing > looseTokens && max(missing-len(blanks), len(blanks)-missing) <= looseTokens
	if !allThereWas && !justAsMany {
		return
	}
	times := blanks[max(len(blanks)-missing, 0):]
	pieces := len(times)
	if s.Pieces > 0 {
		times = append(times, s.FirstToken)
	} else {
		s.token(true)
	}
	s.FirstToken, s.atOnce = times[0], 1
	for i := 1; i < len(times); i++ {
		s.MaxGap = max(s.MaxGap, times[i].Sub(times[i-1]))
		if times[i].Sub(times[0]) <= together {
			s.atOnce++
		}
	}
	s.Pieces += pieces
}
