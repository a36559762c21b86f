from .charts import curves as curves
from .charts import style as style
from .overview import of_study as of_study
from .page import Plot as Plot
from .page import Report as Report
from .page import Section as Section
from .page import Table as Table
