package hunt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

// Result is what a replay came to.
type Result int

// The results.
const (
	Reproduced Result = iota
	Survived          // the fault happened, and the test passed
	Unknown
)

// Replay is one finding of a report, to be made to happen again.
type Replay struct {
	Report  *stress.Report
	Finding stress.Finding
	Dir     string    // overrides the folder that the hunt was made in
	Output  io.Writer // gets the suite's output
	Log     io.Writer
	// UseCluster is never taken from the report, which may be somebody else's.
	UseCluster bool
}

// Run replays, and says in words what happened.
func (p Replay) Run(ctx context.Context) (Result, string, error) {
	var r recipe
	var delayed delayRecipe
	if errors.Join(json.Unmarshal(p.Finding.Recipe, &r), json.Unmarshal(p.Finding.Recipe, &delayed)) != nil || r.Target.Path == "" && delayed.Delay.Length <= 0 {
		return Unknown, "", fmt.Errorf("the report is damaged: finding %s has no recipe; hunt again", p.Finding.ID)
	}
	c := stress.Config{Campaign: p.Report.Campaign, Dir: p.Dir, Log: p.Log, Parallel: 1}
	if c.UseCluster && !p.UseCluster {
		return Unknown, "", errors.New("the hunt was made with --use-cluster: give it again if the replay may use your cluster too")
	}
	c.UseCluster = p.UseCluster
	// The current folder comes first, since the user may be in another checkout.
	listing, err := gotest.List(ctx, options(c), []string{p.Finding.Package})
	if _, statErr := os.Stat(p.Report.Hunt.Dir); err != nil && c.Dir == "" && statErr == nil {
		p.Dir = p.Report.Hunt.Dir
		return p.Run(ctx)
	} else if err != nil {
		return Unknown, "", err
	}
	l, err := newLab(ctx, c, listing.Packages)
	if err != nil {
		return Unknown, "", err
	}
	defer l.close()
	l.Out = l.box.Work
	fmt.Fprintf(p.Log, "building %s\n", p.Finding.Package)
	b, err := l.bench(ctx, listing.Packages[0])
	if err != nil {
		return Unknown, "", err
	}
	if r.Target.Path == "" {
		return p.replayDelay(ctx, b, delayed)
	}
	src := source{b.binary.Module}
	ways := []fault.Target{r.Target, r.Target, r.Target}
	if r.Files.edited(src) {
		fmt.Fprintln(p.Log, "the code has changed; running it once with no fault, to find the write again")
		var why string
		if ways, why, err = r.relocate(ctx, b, src); why != "" || err != nil {
			return Unknown, why, err
		}
	}
	return p.try(ctx, b, r.Part, ways)
}

// relocate returns the targets for the write after an edit, or why there are none.
func (r recipe) relocate(ctx context.Context, b *bench, src source) ([]fault.Target, string, error) {
	t, err := b.trial(ctx, order{part: r.Part}, func(t *trace) bool {
		return slices.ContainsFunc(t.events, func(e gotest.Event) bool { return e.Ends(r.Test) })
	})
	if err != nil {
		return nil, "", err
	}
	w := r.find(src, t)
	if w == nil {
		return nil, fmt.Sprintf("the write that %q made at %s can't be found again for certain; hunt again", r.Test, r.Site), nil
	}
	if w.Lock == "" {
		return nil, src.site(w.Frames) + " now writes with no resourceVersion, so no conflict can be made there", nil
	}
	paths := findPaths([][]*fault.Record{t.records}, src.site)
	found := paths[slices.IndexFunc(paths, func(p *path) bool { return p.key == w.Path() })]
	fmt.Fprintf(b.Log, "the write is now at %s\n", src.site(w.Frames))
	moved := *w
	moved.N += r.Repeat
	if moved.N > found.last {
		return nil, src.site(w.Frames) + " is no longer reached as often as it was; hunt again", nil
	}
	if found.write.N != moved.N {
		found.write, found.near, found.far = &moved, nil, testWriteBefore(t.records, w.Start)
	}
	if r.Target.Mode == fault.Force {
		return []fault.Target{found.force()}, "", nil
	}
	return found.races(), "", nil
}

// try goes through the ways until the conflict happens. If the rival can't be made
// to win, a forced conflict can still show that the write copes.
func (p Replay) try(ctx context.Context, b *bench, part string, ways []fault.Target) (Result, string, error) {
	// Only a test that passed has survived, so no failure is put down to chance.
	src, s := source{b.binary.Module}, search{suite: &suite{natural: func(f gotest.Failure) stress.Rate {
		if rate := naturalIn(p.Report, p.Finding.Package)(f); rate.Failures == rate.Runs {
			return rate
		}
		return stress.Rate{}
	}}}
	if last := ways[len(ways)-1]; last.Mode != fault.Force {
		ways = append(ways, fault.Target{Occurrence: last.Occurrence, Mode: fault.Force})
	}
	var o outcome
	for _, way := range ways {
		t, err := b.trial(ctx, order{targets: []fault.Target{way}, part: part, echo: p.Output}, func(t *trace) bool { return s.judge(t, way).state != pending })
		if err != nil {
			return Unknown, "", err
		}
		switch o = s.judge(t, way); {
		case o.state == coped:
			return Survived, fmt.Sprintf("%s got a real conflict, and %s", src.site(o.write.Frames), strings.TrimPrefix(sound(o).reason, "it ")), nil
		case o.state == failed && (way.Mode == fault.Race || p.Finding.Forced):
			return Reproduced, fmt.Sprintf("%s %s, and %q failed at %s", src.site(o.write.Frames), summary(o), cmp.Or(o.failure.Test.Name, o.test), o.failure.Location), nil
		case o.state == failed:
			return Unknown, src.site(o.write.Frames) + " still fails under a forced conflict, but its rival could not be made to win this time", nil
		}
		fmt.Fprintln(p.Log, "\nthe conflict didn't happen in that run")
	}
	return Unknown, "no conflict could be made: " + withoutFailure(o).reason, nil
}
