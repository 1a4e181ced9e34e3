package points

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/flakekit/flakekit/internal/probe"
)

// walker gives a loop its next entry. present is false if that has been deleted since the loop began.
type walker = func() (key, value any, present bool)

// walk takes what a loop ranges over or, if listed, what a function has taken from a map. It returns what is to replace
// that, or nil.
func (f *feeder) walk(at unsafe.Pointer, walked any, listed bool) (any, walker) {
	p, v := (*point)(at), reflect.ValueOf(walked)
	ranged, isSlice, isSequence := v.Kind() == reflect.Map && !listed, v.Kind() == reflect.Slice && listed, v.Kind() == reflect.Func && listed
	// A walk under a fault must have its order every time.
	if !isSequence && !(ranged || isSlice) || !isSequence && v.Len() < 2 || len(f.parts) == 0 && f.isHot(p) {
		return nil, nil
	}
	g, parts := f.pass(p, probe.AtWalk, func(part Part) bool { return part.Walk != nil })
	var rearrange func([]int)
	for _, part := range parts {
		rearrange = part.Walk(g)
	}
	switch {
	case rearrange == nil:
		return nil, nil
	case ranged:
		return walkMap(v, rearrange)
	case isSlice:
		return orderSlice(v, rearrange), nil
	}
	return orderSequence(v, rearrange), nil
}

// walkMap returns a copy of a map, which gives the loop a turn for each entry, and the entries for those turns.
func walkMap(m reflect.Value, rearrange func([]int)) (any, walker) {
	keys, turns := ordered(m.MapKeys(), rearrange), reflect.MakeMapWithSize(m.Type(), m.Len())
	for _, key := range keys {
		value := m.MapIndex(key)
		if !value.IsValid() {
			return nil, nil // A NaN can't be looked up.
		}
		turns.SetMapIndex(key, value)
	}
	return turns.Interface(), func() (any, any, bool) {
		key := keys[0]
		keys = keys[1:]
		value := m.MapIndex(key)
		if !value.IsValid() {
			return nil, nil, false
		}
		return key.Interface(), value.Interface(), true
	}
}

func orderSlice(list reflect.Value, rearrange func([]int)) any {
	items := make([]reflect.Value, list.Len())
	for i := range items {
		items[i] = list.Index(i)
	}
	return reflect.Append(reflect.MakeSlice(list.Type(), 0, len(items)), ordered(items, rearrange)...).Interface()
}

// orderSequence takes an iter.Seq.
func orderSequence(sequence reflect.Value, rearrange func([]int)) any {
	return reflect.MakeFunc(sequence.Type(), func(yield []reflect.Value) []reflect.Value {
		var items []reflect.Value
		sequence.Call([]reflect.Value{reflect.MakeFunc(sequence.Type().In(0), func(item []reflect.Value) []reflect.Value {
			items = append(items, item[0])
			return []reflect.Value{reflect.ValueOf(true)}
		})})
		for _, item := range ordered(items, rearrange) {
			if !yield[0].Call([]reflect.Value{item})[0].Bool() {
				break
			}
		}
		return nil
	}).Interface()
}

// ordered sorts short names first, so that numbered ones come by their numbers, and then rearranges them.
func ordered(items []reflect.Value, rearrange func([]int)) []reflect.Value {
	names, places := make([]string, len(items)), make([]int, len(items))
	for i, item := range items {
		names[i], places[i] = nameOf(item), i
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(len(names[a])-len(names[b]), cmp.Compare(names[a], names[b])) })
	rearrange(places)
	all := make([]reflect.Value, len(items))
	for i, place := range places {
		all[i] = items[place]
	}
	return all
}

// nameOf calls no method and follows no pointer, since another goroutine may own what that reaches.
func nameOf(v reflect.Value) (name string) {
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Bool:
		return fmt.Sprint(v.Bool())
	case v.CanInt():
		return fmt.Sprint(v.Int())
	case v.CanUint():
		return fmt.Sprint(v.Uint())
	case v.CanFloat():
		return fmt.Sprint(v.Float())
	case v.Kind() == reflect.Interface:
		return nameOf(v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			name += nameOf(v.Field(i)) + "/"
		}
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			name += nameOf(v.Index(i)) + "/"
		}
	}
	return name
}
