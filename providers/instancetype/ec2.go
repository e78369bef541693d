package instancetype

import (
	"cmp"
	_ "embed"
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/topology"
)

// ec2CSV is written by hack/catalogue.
//
//go:embed ec2.csv
var ec2CSV string

// Catalogue is the EC2 types. Nothing in it may be changed.
type Catalogue struct {
	// Types has the cheapest first.
	Types []*Type
	// PriceRegion and PriceDate say where and when the prices held.
	PriceRegion, PriceDate string

	byName   map[string]*Type
	families map[string]bool
}

// EC2 gives the catalogue, which is read when it is first needed.
var EC2 = sync.OnceValue(func() *Catalogue {
	reader := csv.NewReader(strings.NewReader(ec2CSV))
	reader.Comment = '#'
	records, err := reader.ReadAll()
	if err != nil {
		panic(err) // the file is part of the program
	}
	c := &Catalogue{byName: map[string]*Type{}, families: map[string]bool{}}
	for _, record := range records[1:] {
		t := c.read(records[0], record)
		c.Types, c.byName[t.Name], c.families[topology.Family(t.Name)] = append(c.Types, t), t, true
	}
	slices.SortStableFunc(c.Types, Cheaper)
	return c
})

func (c *Catalogue) read(columns, record []string) *Type {
	t := &Type{Traits: map[string]string{}}
	for i, column := range columns {
		switch value := record[i]; {
		case value == "":
		case column == "name":
			t.Name = value
		case column == corev1.LabelArchStable:
			t.Architecture = value
		case column == "pods":
			t.Slots = number(value)
		case column == "addresses":
			t.Addresses = number(value)
		case strings.HasPrefix(column, "instance-"):
			t.Traits[column] = value
		case strings.Contains(column, "/"):
			t.Devices = t.Devices.With(corev1.ResourceName(column), number(value))
		case strings.HasPrefix(column, "price "):
			t.Price, _ = strconv.ParseFloat(value, 64) // the generator writes only numbers
			c.PriceRegion, c.PriceDate, _ = strings.Cut(strings.TrimPrefix(column, "price "), " ")
		}
	}
	t.CPUs, t.Memory, t.LocalDisk = number(t.Traits["instance-cpu"]), number(t.Traits["instance-memory"])*mebibyte, number(t.Traits["instance-local-nvme"])*1e9
	return t
}

// Get gives a type, or nil.
func (c *Catalogue) Get(name string) *Type { return c.byName[name] }

// HasFamily reports whether a family, such as m5, is known. One that is not may be newer than the catalogue.
func (c *Catalogue) HasFamily(family string) bool { return c.families[family] }

// Cheaper orders types by price. Those without one come last, the smallest first.
func Cheaper(a, b *Type) int {
	return cmp.Or(cmp.Compare(cmp.Or(a.Price, math.Inf(1)), cmp.Or(b.Price, math.Inf(1))), cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.Memory, b.Memory))
}

// AkinTo gives a test of whether a type is of the family of one of some others, or of its size in a sister family,
// such as c6i, m6i and r6i. Where one is sold, so as a rule is the other.
func AkinTo(others []string) func(name string) bool {
	ordinary := func(name string) bool {
		return EC2().Get(name) != nil && len(EC2().Get(name).Traits["instance-category"]) == 1 && strings.ContainsAny(name[:1], "cmr")
	}
	families, sisters := map[string]bool{}, map[string]bool{}
	for _, other := range others {
		if families[topology.Family(other)] = true; ordinary(other) {
			sisters[other[1:]] = true
		}
	}
	return func(name string) bool { return families[topology.Family(name)] || ordinary(name) && sisters[name[1:]] }
}
