package mock

import (
	"strings"
	"testing"
)

func TestBodiesOfCountlessItemsAreRefusedUnparsed(t *testing.T) {
	for _, body := range []string{
		`{"messages":[` + strings.Repeat("{},", maxContainers) + `{}]}`,
		`{"prompt":[` + strings.Repeat("1,", maxItems+1) + `1]}`,
	} {
		if _, err := parseBody([]byte(body)); err == nil || !strings.Contains(err.Error(), "the body has over") {
			t.Errorf("%.20s: %v", body, err)
		}
	}
	if _, err := parseBody([]byte(`{"prompt":"\"` + strings.Repeat("{},", 2*maxContainers) + `"}`)); err != nil {
		t.Errorf("brackets in a text: %v", err)
	}
}
