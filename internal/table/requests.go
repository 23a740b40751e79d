package table

// RequestHeader lists names that mark a header row, those of the plain request table first.
func RequestHeader() []string {
	return []string{
		"arrival_s", "input_tokens", "output_tokens", "arrival_ms", "ttft_s", "e2e_s", "status",
		"prompt_tokens", "completion_tokens", "input_length", "output_length",
		"timestamp", "ContextTokens", "GeneratedTokens", "Request tokens", "Response tokens",
	}
}

// RequestColumns finds the three columns that every plain request table has.
func (t *Table) RequestColumns() (arrival, input, output Column) {
	return t.Column("arrival_s", "arrival_time_s", "timestamp_s"),
		t.Column("input_tokens", "prompt_tokens", "input_length"),
		t.Column("output_tokens", "completion_tokens", "output_length")
}
