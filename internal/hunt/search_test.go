package hunt

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

// A model is one spec with one write, which is known by its name.
type model struct {
	name             string
	retries, canLose bool
	want             stress.SiteVerdict
}

var models = []model{
	{"retries", true, true, stress.SiteSound}, {"races", false, true, stress.SiteRacy}, {"waits", false, false, stress.SiteUnguarded},
	{"retries too", true, false, stress.SiteSound}, {"races too", false, true, stress.SiteRacy},
}

// fakeSuite plays the models in order. With probability noise a spec fails by
// itself, before or after its write, and a rival misses its cue. Any failure also
// fails the next spec before its write.
type fakeSuite struct {
	seed  uint64
	noise float64

	mu     sync.Mutex
	played map[string]uint64
}

func (s *fakeSuite) trial(_ context.Context, o order, enough func(*trace) bool) (*trace, error) {
	targets := o.targets
	// The draws depend on which trial this is, and not on how goroutines interleave.
	s.mu.Lock()
	key := fmt.Sprint(len(targets), targets[0].Path, targets[0].Mode)
	s.played[key]++
	random := rand.New(rand.NewPCG(s.seed, s.played[key]<<32|uint64(crc32.ChecksumIEEE([]byte(key)))))
	s.mu.Unlock()
	chance := func() bool { return random.Float64() < s.noise }

	t, clock, broken := &trace{}, time.Now(), false
	now := func() time.Time { clock = clock.Add(time.Millisecond); return clock }
	for _, m := range models {
		test, failure := gotest.Test{Name: m.name, Declared: "a_test.go:1"}, ""
		t.events = append(t.events, gotest.Event{At: now(), Test: test, Begins: true})
		write := func(mode string, code int) {
			t.records = append(t.records, &fault.Record{
				Start: now(), End: now(), Request: fault.Request{Verb: fault.Update, Name: m.name, Caller: fault.ByTest}, Frames: []fault.Frame{{At: m.name}}, Fault: mode, Code: code,
			})
		}
		switch i := slices.IndexFunc(targets, func(t fault.Target) bool { return t.Path == m.name }); {
		case broken:
			failure = "cascade"
		case chance():
			failure = "flake before"
		case i < 0:
			write("", http.StatusOK)
		case targets[i].Mode == fault.Race && (!m.canLose || chance()):
			write(fault.Race, http.StatusOK)
		case m.retries:
			write(targets[i].Mode, http.StatusConflict)
			write("", http.StatusOK)
		default:
			write(targets[i].Mode, http.StatusConflict)
			failure = "conflict"
		}
		if failure == "" && chance() {
			failure = "flake after"
		}
		end := gotest.Event{At: now(), Test: test, Failed: failure != ""}
		if broken = end.Failed && failure != "cascade"; end.Failed {
			end.Failure = &gotest.Failure{Test: test, Location: failure, Message: failure}
		}
		if t.events = append(t.events, end); enough(t) {
			return t, nil
		}
	}
	t.ended = true
	return t, nil
}

// searchOf has controls that saw none of the noise.
func searchOf(r runner) *search {
	return &search{
		suite: &suite{runner: r, stall: time.Hour, natural: func(gotest.Failure) stress.Rate { return stress.Rate{Runs: controls} }},
		skip:  func(*path) bool { return false },
	}
}

func verdicts(t *testing.T, seed uint64, noise float64) map[string]stress.SiteVerdict {
	var paths []*path
	for _, m := range models {
		paths = append(paths, &path{key: m.name, write: &fault.Record{}, rivals: []string{"rival"}, near: &fault.Occurrence{Path: "create"}})
	}
	s := searchOf(&fakeSuite{seed: seed, noise: noise, played: map[string]uint64{}})
	var mu sync.Mutex
	got := map[string]stress.SiteVerdict{}
	if err := s.run(t.Context(), paths, func(p *path, r ruling) {
		mu.Lock()
		defer mu.Unlock()
		got[p.key] = r.verdict
	}); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestSearchWithoutNoise(t *testing.T) {
	got := verdicts(t, 0, 0)
	for _, m := range models {
		if got[m.name] != m.want {
			t.Errorf("%q is %s, want %s", m.name, got[m.name], m.want)
		}
	}
}

func TestSearchWithNoise(t *testing.T) {
	const seeds = 300
	right := 0
	for seed := range uint64(seeds) {
		got := verdicts(t, seed, 0.05)
		for _, m := range models {
			switch got[m.name] {
			case m.want:
				right++
			case stress.SiteRacy:
				t.Errorf("seed %d: a false alarm for %q", seed, m.name)
			case stress.SiteSound:
				t.Errorf("seed %d: %q is called sound", seed, m.name)
			}
		}
	}
	if all := seeds * len(models); right < all*95/100 {
		t.Errorf("only %d verdicts of %d are right", right, all)
	}
}

// impatientSuite's earlier spec times out whenever a rival is held.
type impatientSuite struct {
	fakeSuite
	held atomic.Int32
}

func (s *impatientSuite) trial(ctx context.Context, o order, enough func(*trace) bool) (*trace, error) {
	if o.targets[0].After == nil {
		return s.fakeSuite.trial(ctx, o, enough)
	}
	s.held.Add(1)
	return &trace{ended: true, events: []gotest.Event{{Failed: true, Failure: &gotest.Failure{Message: "Timed out after 3.000s."}}}}, nil
}

func TestHoldingThatHurtsIsTriedOnce(t *testing.T) {
	suite := &impatientSuite{fakeSuite: fakeSuite{played: map[string]uint64{}}}
	s := searchOf(suite)
	p := &path{key: "races", write: &fault.Record{}, rivals: []string{"rival"}, near: &fault.Occurrence{Path: "near"}, far: &fault.Occurrence{Path: "far"}}
	var got stress.SiteVerdict
	if err := s.run(t.Context(), []*path{p}, func(_ *path, r ruling) { got = r.verdict }); err != nil || got != stress.SiteRacy || suite.held.Load() != 1 {
		t.Errorf("%s after %d trials that held the rival; %v", got, suite.held.Load(), err)
	}
}

func TestALaterConflictIsBlamedOnlyOnTheSameObject(t *testing.T) {
	for name, want := range map[string]state{"same": failed, "other": coped} {
		at := func(second int64) time.Time { return time.Unix(second, 0) }
		write := func(second int64, test, name, mode string) *fault.Record {
			return &fault.Record{Start: at(second), End: at(second), Request: fault.Request{Name: name, Caller: fault.ByTest}, TestFunc: test, Fault: mode, Code: http.StatusConflict}
		}
		later := gotest.Test{Name: "TestLater"}
		run := &trace{
			ended: true, records: []*fault.Record{write(1, "TestSwallows", "same", fault.Force), write(3, later.Name, name, "")},
			events: []gotest.Event{
				{At: at(2), Test: gotest.Test{Name: "TestSwallows"}},
				{At: at(4), Test: later, Failed: true, Failure: &gotest.Failure{Test: later, Message: "the object has been modified; please apply your changes"}},
			},
		}
		if got := searchOf(nil).judge(run, fault.Target{Mode: fault.Force}).state; got != want {
			t.Errorf("on the %s object: %v, want %v", name, got, want)
		}
	}
}
