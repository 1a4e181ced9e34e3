// Package delay is what the faults share that make something come late. It screens each test under schedules that
// hold everything at one point. A failure is then narrowed to the fewest held things that bring it back, and confirmed.
package delay

import (
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
)

// Usual is about the longest that a busy CI runner holds a process up.
const Usual = 300 * time.Millisecond

// Kind is all that is particular to one such fault.
type Kind interface {
	About() fault.About
	Schedules() []Schedule
	// Late says that some things were held for so long, in words that follow "it fails when".
	Late(held Held, stall time.Duration) string
}

// Schedule is one of a Kind's.
type Schedule struct {
	Fault string
	probe.Schedule
	// When describes it, in words that follow "it fails when".
	When string
}

// Held names the things that a failure needs held.
type Held struct {
	// Kinds are those of objects, and Lines those that write or wait. Parts are those of a manager.
	Kinds, Lines, Parts []string
}

// Few lists some names. If they are many, it counts the rest as "more" of some noun.
func Few(names []string, noun string) string {
	const most = 3
	if len(names) > most {
		names = append(names[:most-1:most-1], fmt.Sprint(len(names)-most+1, " more ", noun))
	}
	return fault.Listed(names)
}

// About returns what is the same for all of them, with a name and a line of help.
func About(name, does string) fault.About {
	return fault.About{
		Name: name, Does: does, Letter: 't', Heading: "TIMING", With: "with a delay", Without: "with no delay",
		Needs: []probe.Ability{probe.DisturbRequests, probe.DisturbControllers, probe.StepWaits},
	}
}

// Of makes a fault of a kind.
func Of(k Kind) fault.Fault { return delayed{k} }

type delayed struct{ Kind }

// SchedulesOf returns those of the delays among some faults.
func SchedulesOf(faults []fault.Fault) (all []Schedule) {
	for _, f := range faults {
		if d, isDelay := f.(delayed); isDelay {
			all = append(all, d.Schedules()...)
		}
	}
	return all
}

func (d delayed) Review(s fault.Suite, r *fault.Review) {
	// With no controller in the process, only a webhook server can be late.
	alone := len(s.Controls) > 0 && !s.Contested()
	all := slices.DeleteFunc(SchedulesOf(s.Faults), func(schedule Schedule) bool { return alone && !schedule.At.IsStart() })
	// One failure may come under several delays, which are weighed against each other. So the first follows for all.
	if len(all) > 0 && all[0].Fault == d.About().Name {
		Search{s, all}.Follow(r)
	}
	own := Search{s, slices.DeleteFunc(all, func(schedule Schedule) bool { return schedule.Fault != d.About().Name })}
	own.Screen(r)
	own.screenFurther(r)
}

func (d delayed) When(s fault.Suite, c fault.Case) string {
	return scheduleOf(s.Faults, c.Intervention).When
}

// scheduleOf returns the one that a question's test gets.
func scheduleOf(faults []fault.Fault, q experiment.Question) Schedule {
	own := q.Order().Schedule
	own.Stills = false
	for _, schedule := range SchedulesOf(faults) {
		if schedule.Fault == q.Fault && schedule.Schedule == own {
			return schedule
		}
	}
	return Schedule{}
}
