package page

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"
)

// lacking skips a test, or fails it where SPILLWAY_NEED_BROWSER says that it must run.
func lacking(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("SPILLWAY_NEED_BROWSER") != "" {
		tb.Fatal(what)
	}
	tb.Skip(what)
}

type object = map[string]any

// browser is one tab of a headless Chromium, which can resolve no name. It is driven over the DevTools pipe.
type browser struct {
	testing.TB // of the subtest that is using it

	commands io.Writer
	replies  *bufio.Reader
	session  string
	calls    int
	loaded   bool
	errors   []string // that the page has thrown or logged
}

func startBrowser(tb testing.TB) *browser {
	tb.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		if chromium, err = exec.LookPath("google-chrome"); err != nil {
			lacking(tb, "Chromium is not on PATH")
		}
	}
	if testing.Short() {
		tb.Skip("starts a browser")
	}
	b := &browser{TB: tb}
	// Chromium's helpers can outlive it by a moment, and t.TempDir fails if they are still writing.
	profile, err := os.MkdirTemp("", "spillway-chromium")
	b.must(err)
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--remote-debugging-pipe",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	theirIn, commands, err := os.Pipe()
	b.must(err)
	replies, theirOut, err := os.Pipe()
	b.must(err)
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	cmd := exec.CommandContext(ctx, chromium, flags...)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	b.must(cmd.Start())
	_, _ = theirIn.Close(), theirOut.Close()
	tb.Cleanup(func() {
		_ = commands.Close() // which ends it
		_, _, _ = cmd.Wait(), replies.Close(), os.RemoveAll(profile)
		cancel()
	})

	b.commands, b.replies = commands, bufio.NewReader(replies)
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.call(domain+".enable", object{}, nil)
	}
	b.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	return b
}

func (b *browser) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) receive() (m message) {
	b.Helper()
	data, err := b.replies.ReadBytes(0)
	b.must(err)
	b.must(json.Unmarshal(data[:len(data)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening":
		b.errors = append(b.errors, string(m.Params))
	}
	return m
}

func (b *browser) call(method string, params object, result any) {
	b.Helper()
	b.calls++
	command := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	data, _ := json.Marshal(command)
	_, err := b.commands.Write(append(data, 0))
	b.must(err)
	m := b.receive()
	for m.ID != b.calls {
		m = b.receive()
	}
	if m.Error != nil {
		b.Fatalf("%s: %s", method, m.Error)
	}
	if result != nil {
		b.must(json.Unmarshal(m.Result, result))
	}
}

// view is a reader's screen.
type view struct {
	width, height int
	scheme        string
}

var (
	desktop = view{1280, 800, "light"}
	phone   = view{390, 844, "dark"}
	views   = []view{desktop, phone}
)

func (v view) phone() bool { return v.width < 500 }

func (b *browser) use(v view) {
	screen := object{"width": v.width, "height": v.height, "deviceScaleFactor": 1, "mobile": v.phone()}
	b.call("Emulation.setDeviceMetricsOverride", screen, nil)
	scheme := object{"name": "prefers-color-scheme", "value": v.scheme}
	b.call("Emulation.setEmulatedMedia", object{"features": []object{scheme}}, nil)
}

// serve gives the address of a page, which is served under policy as a CI server would serve it.
func serve(tb testing.TB, page, policy string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = fmt.Fprint(w, page)
	}))
	tb.Cleanup(server.Close)
	return server.URL + "/"
}

func (b *browser) load(url string) {
	b.Helper()
	for _, address := range []string{"about:blank", url} { // or a new fragment would load nothing
		b.loaded = false
		b.call("Page.navigate", object{"url": address}, nil)
		for !b.loaded {
			b.receive()
		}
	}
}

// open loads a page, and waits until its scripts have drawn it.
func (b *browser) open(url string) {
	b.Helper()
	b.load(url)
	b.eval(`new Promise(function wait(done) {
		const ready = !$("#points") || $(".steered");
		requestAnimationFrame(() => ready ? requestAnimationFrame(() => done(0)) : wait(done));
	})`, nil)
}

// eval runs an expression, in which $ and $$ find elements.
func (b *browser) eval(expression string, value any) {
	b.Helper()
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	expression = `(($, $$) => (` + expression + `))` +
		`(s => document.querySelector(s), s => [...document.querySelectorAll(s)])`
	b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	if value != nil {
		b.must(json.Unmarshal(reply.Result.Value, value))
	}
}

// text gives the value of an expression as a string.
func (b *browser) text(format string, args ...any) (s string) {
	b.Helper()
	b.eval(`String(`+fmt.Sprintf(format, args...)+`).replaceAll("\u00a0", " ")`, &s)
	return s
}

// spot scrolls to an element, and returns the point at a share of its width.
func (b *browser) spot(element string, share float64) (x, y float64) {
	b.Helper()
	var at [2]float64
	b.eval(fmt.Sprintf(`(e => { e.scrollIntoView({block: "center"}); const r = e.getBoundingClientRect();
		return [r.left + %g * r.width, r.top + r.height / 2] })(%s)`, share, element), &at)
	return at[0], at[1]
}

func (b *browser) mouse(event string, x, y float64, clicks int) {
	params := object{"type": event, "x": x, "y": y, "clickCount": clicks}
	if clicks > 0 {
		params["button"] = "left"
	}
	b.call("Input.dispatchMouseEvent", params, nil)
}

func (b *browser) click(element string) {
	b.Helper()
	x, y := b.spot(element, 0.5)
	b.mouse("mousePressed", x, y, 1)
	b.mouse("mouseReleased", x, y, 1)
}

// drag goes across an element from one share of its width to another, by finger or by mouse.
func (b *browser) drag(element string, from, to float64, finger bool) {
	b.Helper()
	x, y := b.spot(element, from)
	end, _ := b.spot(element, to)
	if !finger {
		b.mouse("mousePressed", x, y, 1)
		b.mouse("mouseMoved", end, y+20, 1)
		b.mouse("mouseReleased", end, y+20, 1)
		return
	}
	touch := func(event string, points ...object) {
		b.call("Input.dispatchTouchEvent", object{"type": event, "touchPoints": append([]object{}, points...)}, nil)
	}
	touch("touchStart", object{"x": x, "y": y})
	touch("touchMove", object{"x": end, "y": y})
	touch("touchEnd")
}

// press gives an element the focus, and presses keys.
func (b *browser) press(element string, keys ...string) {
	b.Helper()
	b.eval(element+`.focus()`, nil)
	codes := map[string]int{
		"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowRight": 39,
		"ArrowDown": 40,
	}
	for _, key := range keys {
		down := object{"type": "keyDown", "key": key, "windowsVirtualKeyCode": codes[key]}
		if key == "Enter" {
			down["text"] = "\r"
		} else if len(key) == 1 {
			down["text"] = key
		}
		b.call("Input.dispatchKeyEvent", down, nil)
		b.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key, "windowsVirtualKeyCode": codes[key]}, nil)
	}
}

// screenshot is of the whole page, as PNG.
func (b *browser) screenshot() []byte {
	var shot struct{ Data []byte }
	b.call("Page.captureScreenshot", object{"captureBeyondViewport": true}, &shot)
	return shot.Data
}
