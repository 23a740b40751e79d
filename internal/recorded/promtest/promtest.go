// Package promtest gives tests a real Prometheus.
package promtest

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Start loads a history in OpenMetrics with promtool, and serves it on loopback until the test ends. It skips the test
// where those programs are missing, unless SPILLWAY_NEED_PROMETHEUS is set.
func Start(t testing.TB, history string, flags ...string) *url.URL {
	t.Helper()
	for _, program := range []string{"prometheus", "promtool"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("SPILLWAY_NEED_PROMETHEUS") == "" {
			t.Skip(program, "is not installed")
		}
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	saved, data, config := filepath.Join(dir, "history.om"), filepath.Join(dir, "data"), filepath.Join(dir, "p.yaml")
	check(os.WriteFile(saved, []byte(history), 0o600))
	check(os.WriteFile(config, nil, 0o600))
	load := exec.CommandContext(t.Context(), "promtool", "tsdb", "create-blocks-from", "openmetrics", saved, data)
	if said, err := load.CombinedOutput(); err != nil {
		t.Fatal(err, string(said))
	}

	server := exec.CommandContext(t.Context(), "prometheus", append(flags, "--config.file="+config,
		"--storage.tsdb.path="+data, "--storage.tsdb.retention.time=100y", "--web.listen-address=127.0.0.1:0")...)
	log, err := server.StderrPipe()
	check(err)
	check(server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "ready to receive"); {
		fmt.Fprintln(&said, lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	address := regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`).FindString(said.String())
	if address == "" {
		t.Fatal(said.String())
	}
	return &url.URL{Scheme: "http", Host: address}
}
