package flakevet

import (
	"go/ast"
	"slices"
)

// LostChange reports a retry that reads an object after the change to it has been made, and then
// updates it as it is. The update succeeds, and changes nothing.
var LostChange = newAnalyzer("lostchange", "report retries whose new read throws the change away", func(s subject) {
	for _, call := range s.ownCalls() {
		r, updates := s.UpdateOf(call)
		obj := s.Variable(r.Object)
		statements := s.function.Body.List
		write := slices.IndexFunc(statements, func(statement ast.Stmt) bool { return statement.End() >= call.End() })
		if !updates || obj == nil || s.EffectsOf(statements[write]).Changed[obj] {
			continue
		}
		for _, read := range slices.Backward(statements[:write]) {
			e := s.EffectsOf(read)
			if e.Changed[obj] || e.Opaque || e.Writes > 0 || e.Refreshed[obj] && (!e.Reads || e.ChangesObjects) {
				break
			}
			if !e.Refreshed[obj] {
				continue
			}
			if lost := s.Discarded(read, obj); len(lost) > 0 {
				s.report(call, fixOf("Make the change after the read")(s.Reapply(read, call)),
					"the read on line %d throws away the change to %s on line %d, so this update changes nothing", s.Line(read.Pos()), obj.Name(), s.Line(lost[0].Pos()))
			}
			break
		}
	}
})
