package stress

import "time"

func (s *scheduler) showProgress() {
	if s.Progress == nil {
		return
	}
	t, now := s.journal.tally, time.Now()
	p := Progress{Done: t.done, Failed: t.failed, Running: len(s.running), Elapsed: now.Sub(s.started)}
	if s.Runs > 0 || s.stop != "" {
		p.Planned, p.Left = s.planned, s.timeLeft(now)
	}
	if byTime := s.Duration - p.Elapsed; s.Duration > 0 && byTime > 0 && (p.Planned == 0 || byTime < p.Left) {
		p.Left = byTime
	}
	s.Progress(p)
}

// timeLeft is 0 until every package has had a result: one may take a thousand
// times as long as the others.
func (s *scheduler) timeLeft(now time.Time) time.Duration {
	usual := func(l *lane) float64 { return l.spent.Seconds() / float64(max(l.results, 1)) }
	var done, left, longest float64
	for _, l := range s.lanes {
		if l.givenUp {
			continue
		} else if l.results == 0 {
			return 0
		}
		done, left = done+l.spent.Seconds(), left+usual(l)*float64(s.planned-l.results-l.lost)
	}
	// Runs under way count for the part of a usual run that they have behind them.
	for _, j := range s.running {
		part := min(now.Sub(j.began).Seconds(), 0.95*usual(j.lane))
		done, left, longest = done+part, left-part, max(longest, usual(j.lane)-part)
	}
	if done == 0 {
		return 0
	}
	return time.Duration(max(now.Sub(s.started).Seconds()*left/done, longest) * float64(time.Second))
}
