//go:build browser

package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

// The report forbids scripts, so a page around it does the measuring.
const probe = `<iframe src="/report" width="%d" height="600" onload="
const d = this.contentDocument, all = s => [...d.querySelectorAll(s)];
all('details').forEach(e => e.open = true);
const box = s => d.querySelector(s).getBoundingClientRect(), bar = box('.bar');
document.body.textContent = 'RESULT' + JSON.stringify({
  Foreign: all('img, script').length,
  Overflow: d.documentElement.scrollWidth - d.documentElement.clientWidth,
  Name: d.querySelector('.name').textContent, Log: d.querySelector('.log').textContent,
  Grid: all('.cells').map(row => [...row.children].map(c => c.getBoundingClientRect().width > 0 ? c.className : '').join('')),
  Low: (box('.bar i').left - bar.left) / bar.width, High: (box('.bar i').right - bar.left) / bar.width,
  Steps: all('#c1 .step').map(s => s.getBoundingClientRect().left),
  Follower: box('#g2').left - box('#g1').left,
}) + 'END'"></iframe>`

func TestPageInChromium(t *testing.T) {
	for _, width := range []int{360, 1400} {
		t.Run(fmt.Sprint(width, " wide"), func(t *testing.T) { checkPage(t, width) })
	}
}

func checkPage(t *testing.T, width int) {
	g, page := NewWithT(t), render(t, HTML)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		switch req.URL.Path {
		case "/":
			fmt.Fprintf(w, probe, width)
		case "/report":
			_, _ = io.WriteString(w, page)
		case "/favicon.ico":
		default:
			t.Errorf("the page asked for %s", req.URL)
		}
	}))
	defer server.Close()
	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--dump-dom", server.URL}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom, err := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CHROMIUM"), "chromium"), args...).Output()
	g.Expect(err).NotTo(HaveOccurred(), "put chromium on PATH, or name it in CHROMIUM")

	var seen struct {
		Foreign, Overflow   int
		Name, Log           string
		Grid                []string
		Steps               []float64
		Low, High, Follower float64
	}
	match := regexp.MustCompile(`RESULT(\{.*\})END`).FindSubmatch(dom)
	g.Expect(match).NotTo(BeNil(), "%s", dom)
	g.Expect(json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &seen)).To(Succeed())
	g.Expect([]int{seen.Foreign, seen.Overflow}).To(HaveEach(0))
	g.Expect([]string{seen.Name, seen.Log}).To(HaveEach(ContainSubstring(nasty[:60])))
	g.Expect(seen.Grid).To(Equal([]string{"pfpf", "nfpf"}))
	interval := hostile(t).Tests[0].Rate().Interval()
	g.Expect(seen.Low).To(BeNumerically("~", interval.Low, 0.01))
	g.Expect(seen.High).To(BeNumerically("~", interval.High, 0.01))
	g.Expect(seen.Steps).To(HaveExactElements(seen.Steps[2], BeNumerically(">", seen.Steps[0]), seen.Steps[0]), "the operator has a lane of its own")
	g.Expect(seen.Follower).To(BeNumerically(">", 0))
}
