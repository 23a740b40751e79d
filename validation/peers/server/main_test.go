package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysAndCountsAreAsStated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, start := newHandler(105*time.Millisecond, 20*time.Millisecond), time.Now()
		ask := func(method, path, body string) string {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)))
			return strings.TrimSpace(w.Body.String())
		}
		stream := ask(http.MethodPost, "/v1/completions", `{"prompt":"a b","max_tokens":3,"stream":true}`)
		if took := time.Since(start); took != 140*time.Millisecond || strings.Count(stream, `" the"`) != 3 {
			t.Errorf("after %v:\n%s", took, stream)
		}
		for path, want := range map[string]string{
			"/counts": `{"requests":1,"tokens":3,"prompt_bytes":3,"peak_open":1}`,
			"/delays": `[0.105]`,
		} {
			if got := ask(http.MethodGet, path, ""); got != want {
				t.Errorf("%s is %s, want %s", path, got, want)
			}
		}
	})
}
