package points

import (
	"reflect"
	"time"
	"unsafe"

	"github.com/flakekit/flakekit/internal/probe"
)

var timeType = reflect.TypeOf(time.Time{})

// read takes what some Now has returned, which was called after began. It returns what is to replace that, or nil.
func (f *feeder) read(at unsafe.Pointer, began time.Time, read any) any {
	p := (*point)(at)
	if read == nil || f.isHot(p) {
		return nil
	}
	whole := reflect.New(reflect.TypeOf(read)).Elem()
	whole.Set(reflect.ValueOf(read))
	reading := whole
	// Kubernetes' times wrap the standard one.
	if reading.Kind() == reflect.Struct && reading.NumField() == 1 {
		reading = reading.Field(0)
	}
	if reading.Type() != timeType || !reading.CanSet() {
		return nil
	}
	now := reading.Interface().(time.Time)
	if now.Before(began) || now.After(time.Now()) {
		return nil // It is a fake clock's.
	}
	g, parts := f.pass(p, probe.AtReading, func(part Part) bool { return part.Read != nil })
	for _, part := range parts {
		now = part.Read(g, now)
	}
	reading.Set(reflect.ValueOf(now))
	return whole.Interface()
}

func (f *feeder) timeout(at unsafe.Pointer, limit time.Duration) time.Duration {
	p := (*point)(at)
	if f.isHot(p) {
		return limit
	}
	g, parts := f.pass(p, probe.AtTimeout, func(part Part) bool { return part.Timeout != nil })
	for _, part := range parts {
		limit = part.Timeout(g, limit)
	}
	return limit
}
