from polyprep.inputs.tables.table import WrappedTable as WrappedTable
