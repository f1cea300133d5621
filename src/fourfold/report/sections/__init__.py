"""The parts of the report: a module and a template each. `reporting.SECTIONS` lists them."""
