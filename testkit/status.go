package testkit

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// status is the part of any object's status that follows the API conventions.
type status struct {
	ObservedGeneration generation
	Conditions         []struct {
		Type, Status, Reason, Message string
		ObservedGeneration            generation
	}
}

// generation is an observedGeneration. Some APIs write the number as a string, and some a hash.
type generation struct {
	number int64
	other  string // its JSON, if it is no number
}

func (g *generation) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	number, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		g.number = number
	} else if text != "" && text != "null" {
		g.other = string(data)
	}
	return nil
}

func statusIn(obj client.Object) (status, error) {
	var fields struct{ Status status }
	data, err := json.Marshal(obj)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	var misfit *json.UnmarshalTypeError
	if errors.As(err, &misfit) {
		err = fmt.Errorf("%s doesn't follow the API conventions, as its %s is a JSON %s: check it with HaveField", name(obj), strings.ToLower(misfit.Field), misfit.Value)
	}
	return fields.Status, err
}
