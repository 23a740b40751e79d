package record

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	// maxErrorBytes keeps an error page from being stored with every attempt.
	maxErrorBytes = 1024
	// maxTime keeps sums of a record's times far from overflow.
	maxTime = 20 * 365 * 24 * time.Hour
	// maxSharedTexts bounds a lineParser's memory when every error is different.
	maxSharedTexts = 4096
)

// line is an attempt as requests.jsonl stores it.
type line struct {
	// These six are vegeta's. The attack is the same for all streams, since
	// vegeta plot wants each attack's sequence numbers to have no gaps.
	Attack    string        `json:"attack"`
	Seq       int           `json:"seq"`
	Code      int           `json:"code"`
	Timestamp string        `json:"timestamp"`
	Latency   time.Duration `json:"latency"`
	Error     string        `json:"error,omitempty"`

	Outcome      string        `json:"outcome"`
	Reason       string        `json:"reason,omitempty"`
	Status       int           `json:"status,omitempty"`
	Stream       string        `json:"stream,omitempty"`
	Conversation int           `json:"conversation,omitempty"`
	Turn         int           `json:"turn,omitempty"`
	Try          int           `json:"try,omitempty"`
	Final        bool          `json:"final"`
	Warmup       bool          `json:"warmup,omitempty"`
	Scheduled    time.Duration `json:"scheduled_ns"`
	Dispatched   time.Duration `json:"dispatched_ns"`
	Sent         time.Duration `json:"sent_ns"`
	TTFT         time.Duration `json:"ttft_ns,omitempty"`
	MaxGap       time.Duration `json:"max_gap_ns,omitempty"`
	Answer       time.Duration `json:"answer_ns,omitempty"`
	Buffered     bool          `json:"buffered,omitempty"`
	Unanswered   bool          `json:"unanswered,omitempty"`
	CalledTool   bool          `json:"called_tool,omitempty"`
	Malformed    bool          `json:"malformed,omitempty"`
	PromptTokens int           `json:"prompt_tokens,omitempty"`
	OutputTokens int           `json:"output_tokens,omitempty"`
	HiddenTokens int           `json:"hidden_tokens,omitempty"`
	MaxTokens    int           `json:"max_tokens,omitempty"`
	MayStop      bool          `json:"may_stop,omitempty"`
	Priority     int           `json:"priority,omitempty"`
	CachedTokens *int          `json:"cached_tokens,omitempty"`
	Prompt       string        `json:"prompt,omitempty"` // text, because many JSON tools round 64-bit numbers
}

// lineOf returns r as it is stored in a run that began at start.
func lineOf(r *Request, start time.Time) line {
	l := line{
		Attack:       "spillway",
		Seq:          r.Seq,
		Code:         r.effectiveCode(),
		Timestamp:    start.Add(r.Dispatched).Format(time.RFC3339Nano),
		Latency:      r.E2E,
		Error:        r.storedError(),
		Outcome:      r.Outcome.String(),
		Reason:       r.Reason,
		Status:       r.Status,
		Stream:       r.Stream,
		Conversation: r.Conversation,
		Turn:         r.Turn,
		Try:          r.Try,
		Final:        r.Final,
		Warmup:       r.Warmup,
		Scheduled:    r.Scheduled,
		Dispatched:   r.Dispatched,
		Sent:         r.Sent,
		TTFT:         r.TTFT,
		MaxGap:       r.MaxGap,
		Answer:       r.Answer,
		Buffered:     r.Buffered,
		Unanswered:   r.Unanswered,
		CalledTool:   r.CalledTool,
		Malformed:    r.Malformed,
		PromptTokens: r.PromptTokens,
		OutputTokens: r.OutputTokens,
		HiddenTokens: r.HiddenTokens,
		MaxTokens:    r.MaxTokens,
		MayStop:      r.MayStop,
		Priority:     r.Priority,
		Prompt:       formatPrompt(r.Prompt),
	}
	if r.CachedTokens >= 0 {
		l.CachedTokens = &r.CachedTokens
	}
	return l
}

func (r *Request) storedError() string {
	switch {
	case len(r.Error) > maxErrorBytes:
		return strings.ToValidUTF8(r.Error[:maxErrorBytes], "") + "…"
	case r.Error == "" && r.Outcome != OK:
		return r.Outcome.String() // vegeta plot knows a failure by its error
	}
	return r.Error
}

// formatPrompt writes each segment as id:tokens, with the id in hexadecimal.
func formatPrompt(prompt []Segment) string {
	const roomForAFew = 128 // stays on the stack
	text := make([]byte, 0, roomForAFew)
	for i, segment := range prompt {
		if i > 0 {
			text = append(text, ' ')
		}
		text = strconv.AppendUint(text, segment.ID, 16)
		text = append(text, ':')
		text = strconv.AppendInt(text, int64(segment.Tokens), 10)
	}
	return string(text)
}

func parsePrompt(text string) (prompt []Segment, ok bool) {
	if text == "" {
		return nil, true
	}
	prompt = make([]Segment, 0, strings.Count(text, " ")+1)
	for part := range strings.SplitSeq(text, " ") {
		idText, tokensText, _ := strings.Cut(part, ":")
		id, idErr := strconv.ParseUint(idText, 16, 64)
		tokens, err := strconv.Atoi(tokensText)
		if idErr != nil || err != nil || tokens < 0 || tokens > textfile.MaxTokens {
			return nil, false
		}
		prompt = append(prompt, Segment{ID: id, Tokens: tokens})
	}
	return prompt, true
}

// lineParser reads stored attempts. It walks their fields with gjson, since
// json.Unmarshal into a line takes three times as long and a run may have millions.
type lineParser struct {
	texts map[string]string // one copy of each text that repeats
}

func newLineParser() *lineParser { return &lineParser{texts: map[string]string{}} }

// parse skips fields that it does not know, so that later releases can add
// some without a new format version.
func (p *lineParser) parse(text []byte) (Request, error) {
	r := Request{CachedTokens: -1}
	object := gjson.ParseBytes(text)
	if !object.IsObject() || !gjson.ValidBytes(text) {
		return r, errors.New("the line is not one JSON object")
	}
	var outcome string
	var err error
	object.ForEach(func(key, value gjson.Result) bool {
		switch {
		case value.Type == gjson.Null:
		case key.Str == "outcome":
			outcome = value.Str
		case !p.set(&r, key.Str, &value):
			err = fmt.Errorf("the value of %.40q is damaged", key.Str)
		}
		return err == nil
	})
	if err != nil {
		return r, err
	}
	known := slices.Index(outcomeNames[:], outcome)
	if known < 0 {
		return r, fmt.Errorf("outcome is %.40q; it must be ok, rejected, abandoned or failed", outcome)
	}
	r.Outcome = Outcome(known)
	if r.Error == outcome { // it was written only for vegeta
		r.Error = ""
	}
	return r, r.checkRanges()
}

// set stores a value in the field of r that has that key, and reports whether it was of the right type.
func (p *lineParser) set(r *Request, key string, value *gjson.Result) (ok bool) {
	if field := r.countField(key); field != nil {
		n, err := strconv.Atoi(value.Raw)
		*field = n
		return err == nil
	}
	if field := r.timeField(key); field != nil {
		ns, err := strconv.ParseInt(value.Raw, 10, 64)
		*field = time.Duration(ns)
		return err == nil
	}
	if field := r.textField(key); field != nil {
		*field = p.share(value.Str)
		return value.Type == gjson.String
	}
	if field := r.flagField(key); field != nil {
		*field = value.Type == gjson.True
		return value.IsBool()
	}
	if key == "prompt" {
		r.Prompt, ok = parsePrompt(value.Str)
		return ok && value.Type == gjson.String
	}
	return true
}

// share returns a copy of text that does not keep its whole line in memory.
func (p *lineParser) share(text string) string {
	shared, ok := p.texts[text]
	if !ok {
		shared = strings.Clone(strings.ToValidUTF8(text, "\uFFFD"))
		if len(p.texts) < maxSharedTexts {
			p.texts[shared] = shared
		}
	}
	return shared
}

func (r *Request) countField(key string) *int {
	switch key {
	case "seq":
		return &r.Seq
	case "code":
		return &r.Code
	case "status":
		return &r.Status
	case "conversation":
		return &r.Conversation
	case "turn":
		return &r.Turn
	case "try":
		return &r.Try
	case "priority":
		return &r.Priority
	case "prompt_tokens":
		return &r.PromptTokens
	case "output_tokens":
		return &r.OutputTokens
	case "hidden_tokens":
		return &r.HiddenTokens
	case "max_tokens":
		return &r.MaxTokens
	case "cached_tokens":
		return &r.CachedTokens
	}
	return nil
}

func (r *Request) timeField(key string) *time.Duration {
	switch key {
	case "scheduled_ns":
		return &r.Scheduled
	case "dispatched_ns":
		return &r.Dispatched
	case "sent_ns":
		return &r.Sent
	case "ttft_ns":
		return &r.TTFT
	case "latency":
		return &r.E2E
	case "max_gap_ns":
		return &r.MaxGap
	case "answer_ns":
		return &r.Answer
	}
	return nil
}

func (r *Request) textField(key string) *string {
	switch key {
	case "stream":
		return &r.Stream
	case "reason":
		return &r.Reason
	case "error":
		return &r.Error
	}
	return nil
}

func (r *Request) flagField(key string) *bool {
	switch key {
	case "final":
		return &r.Final
	case "warmup":
		return &r.Warmup
	case "may_stop":
		return &r.MayStop
	case "buffered":
		return &r.Buffered
	case "unanswered":
		return &r.Unanswered
	case "called_tool":
		return &r.CalledTool
	case "malformed":
		return &r.Malformed
	}
	return nil
}

func (r *Request) checkRanges() error {
	earliest := min(r.Scheduled, r.Dispatched, r.Sent)
	longest := max(r.TTFT, r.E2E, r.MaxGap, r.Answer, r.Scheduled, r.Dispatched, r.Sent)
	fewestTokens := min(r.PromptTokens, r.OutputTokens, r.HiddenTokens, r.MaxTokens)
	mostTokens := max(r.PromptTokens, r.OutputTokens, r.HiddenTokens, r.MaxTokens, r.CachedTokens)
	switch {
	case min(r.TTFT, r.E2E, r.MaxGap, r.Answer) < 0:
		return errors.New("a latency is below zero")
	case earliest < -maxTime || longest > maxTime:
		return errors.New("a time is beyond 20 years; times are nanoseconds from the start of the run")
	case fewestTokens < 0 || r.CachedTokens < -1 || mostTokens > textfile.MaxTokens:
		return fmt.Errorf("a token count is outside 0 to %d", textfile.MaxTokens)
	}
	return nil
}
