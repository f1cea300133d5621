"""What do the numbers mean?"""

from fourfold.report.section import Section


class Methods(Section):
    id, link, takes_all_classes = "methods", "Methods", True
