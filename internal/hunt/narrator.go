package hunt

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
)

// narrator puts a package's delays into words.
type narrator struct {
	*search
	kinds map[string]string // by resource
}

func newNarrator(s *search) narrator {
	n := narrator{s, map[string]string{}}
	for _, control := range s.controls {
		for _, r := range control {
			n.kinds[r.Qualified()] = cmp.Or(r.Kind, n.kinds[r.Qualified()])
		}
	}
	return n
}

func (n narrator) kind(resource string) string { return cmp.Or(n.kinds[resource], resource) }

func (n narrator) object(r *fault.Record) string {
	return strings.TrimSpace(n.kind(r.Qualified()) + " " + r.Name)
}

// scopes returns the kinds in those scopes, and their lines.
func (n narrator) scopes(sort string, scopes []fault.Scope) (kinds, lines []string) {
	kinds = []string{}
	for _, scope := range scopes {
		if scope.Resource != "" {
			kinds = add(kinds, n.kind(scope.Resource))
		}
		if sort != fault.LagWatch {
			lines = add(lines, n.siteOf(scope.Path))
		}
	}
	return kinds, lines
}

func listed(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// when completes "it fails when".
func (n narrator) when(sort string, scopes []fault.Scope, stall time.Duration) string {
	kinds, lines := n.scopes(sort, scopes)
	if len(lines) > 3 {
		lines = append(lines[:2], fmt.Sprint(len(lines)-2, " more lines"))
	}
	what, where, millis := listed(kinds), listed(lines), stall.Milliseconds()
	switch {
	case sort == fault.LagWatch:
		return fmt.Sprintf("%s events reach the cache %d ms late", what, millis)
	case sort == fault.SlowController && len(lines) > 1:
		return fmt.Sprintf("the controllers' writes at %s come %d ms late", where, millis)
	case sort == fault.SlowController && scopes[0].Path == "":
		return fmt.Sprintf("the controller's write of %s objects comes %d ms late", what, millis)
	case sort == fault.SlowController:
		return fmt.Sprintf("the controller's write at %s comes %d ms late", where, millis)
	case len(kinds) == 0:
		return fmt.Sprintf("the test pauses for %d ms in its wait at %s", millis, where)
	}
	return fmt.Sprintf("the test pauses for %d ms after its write at %s", millis, where)
}

// whenAsked completes "it failed when", for a case that isn't a finding.
func (n narrator) whenAsked(c evidence.Case) string {
	if c.When != "" {
		return c.When
	}
	if c.Question.Fault == Conflict {
		return "the write at " + n.siteOf(c.Path) + " met a conflict"
	}
	return describeSchedule(c.Question.Orders[c.Question.Test])
}

func describeSchedule(order fault.Order) string {
	switch {
	case order.Hold == fault.SlowTest && order.Second:
		return "the test pauses in its waits"
	case order.Hold == fault.SlowTest:
		return "the test pauses after its writes"
	}
	text := "the controllers' writes come late"
	if order.Hold == fault.LagWatch {
		text = "watch events reach the cache late"
	}
	if order.Second {
		text += ", in the opposite order"
	}
	return text
}

func (n narrator) describe(s trace.Surplus) string {
	return fmt.Sprintf("%s created %d %s objects, and at most %d with no delay", n.site(s.Frames), s.Made, n.kind(s.Qualified()), s.Usual)
}

func millis(d time.Duration) float64 { return max(0, float64(d.Microseconds())/1000) }
